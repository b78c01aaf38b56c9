// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// Slices that follow on are joined, and those out of order are not.

!f32_6 = !tenon.tensor<f32[6]>
!f32_10 = !tenon.tensor<f32[10]>
!f32_2 = !tenon.tensor<f32[2]>
!f32_4 = !tenon.tensor<f32[4]>

func.func @main(%x: !f32_6) -> !f32_10 {
  %a = tenon.slice %x starts [0] steps [1] : (!f32_6) -> !f32_2
  %b = tenon.slice %x starts [2] steps [1] : (!f32_6) -> !f32_4
  %c = tenon.concat %b, %a, %b axis 0 : (!f32_4, !f32_2, !f32_4) -> !f32_10
  return %c : !f32_10
}

// CHECK: = tenon.slice %arg0 starts [2]
// CHECK: = tenon.concat %0, %arg0 axis
