// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// Concats on one axis are flattened, and those on another are not.

!f32_1x2 = !tenon.tensor<f32[1, 2]>
!f32_2x1 = !tenon.tensor<f32[2, 1]>
!f32_2x4 = !tenon.tensor<f32[2, 4]>
!f32_2x2 = !tenon.tensor<f32[2, 2]>
!f32_2x3 = !tenon.tensor<f32[2, 3]>

func.func @main(%x: !f32_1x2, %y: !f32_2x1) -> !f32_2x4 {
  %a = tenon.concat %x, %x axis 0 : (!f32_1x2, !f32_1x2) -> !f32_2x2
  %b = tenon.concat %a, %y axis 1 : (!f32_2x2, !f32_2x1) -> !f32_2x3
  %c = tenon.concat %y, %b axis 1 : (!f32_2x1, !f32_2x3) -> !f32_2x4
  return %c : !f32_2x4
}

// CHECK: = tenon.concat %arg0, %arg0 axis 0
// CHECK: = tenon.concat %arg1, %0, %arg1 axis 1
