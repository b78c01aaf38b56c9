// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// A broadcast moves below other views.

!f32_4x1 = !tenon.tensor<f32[4, 1]>
!f32_2x2x2 = !tenon.tensor<f32[2, 2, 2]>
!f32_4x6 = !tenon.tensor<f32[4, 6]>
!f32_6x4 = !tenon.tensor<f32[6, 4]>
!f32_4x2 = !tenon.tensor<f32[4, 2]>

func.func @main(%x: !f32_4x1) -> !f32_2x2x2 {
  %a = tenon.broadcast %x : (!f32_4x1) -> !f32_4x6
  %b = tenon.transpose %a [1, 0] : (!f32_4x6) -> !f32_6x4
  %c = tenon.slice %b starts [1, 2] steps [1, 1] : (!f32_6x4) -> !f32_4x2
  %d = tenon.reshape %c : (!f32_4x2) -> !f32_2x2x2
  return %d : !f32_2x2x2
}

// CHECK: = tenon.transpose
// CHECK: = tenon.slice
// CHECK: = tenon.reshape
// CHECK: = tenon.broadcast
