// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// A slice on another axis reads the joined tensor in place.

!f32_3x4 = !tenon.tensor<f32[3, 4]>
!f32_5x4 = !tenon.tensor<f32[5, 4]>
!f32_8x2 = !tenon.tensor<f32[8, 2]>
!f32_8x4 = !tenon.tensor<f32[8, 4]>

func.func @main(%x: !f32_3x4, %y: !f32_5x4) -> !f32_8x2 {
  %a = tenon.concat %x, %y axis 0 : (!f32_3x4, !f32_5x4) -> !f32_8x4
  %b = tenon.slice %a starts [0, 2] steps [1, 1] : (!f32_8x4) -> !f32_8x2
  return %b : !f32_8x2
}

// CHECK: = tenon.concat
// CHECK: = tenon.slice
