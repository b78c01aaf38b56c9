// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// A slice across a seam is a concat of what it overlaps.

!f32_3 = !tenon.tensor<f32[3]>
!f32_5 = !tenon.tensor<f32[5]>
!f32_2 = !tenon.tensor<f32[2]>
!f32_7 = !tenon.tensor<f32[7]>
!f32_10 = !tenon.tensor<f32[10]>

func.func @main(%x: !f32_3, %y: !f32_5, %z: !f32_2) -> !f32_7 {
  %a = tenon.concat %x, %y, %z axis 0 : (!f32_3, !f32_5, !f32_2) -> !f32_10
  %b = tenon.slice %a starts [1] steps [1] : (!f32_10) -> !f32_7
  return %b : !f32_7
}

// CHECK: = tenon.slice %arg0 starts [1]
// CHECK: = tenon.concat %0, %arg1 axis
