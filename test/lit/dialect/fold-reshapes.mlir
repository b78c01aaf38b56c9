// RUN: tenon-opt --canonicalize %s | FileCheck %s --implicit-check-not="= tenon."
// Reshapes in a row are one, or none.

!f32_2x3 = !tenon.tensor<f32[2, 3]>
!f32_3x2 = !tenon.tensor<f32[3, 2]>
!f32_6 = !tenon.tensor<f32[6]>

func.func @main(%x: !f32_2x3) -> (!f32_3x2, !f32_2x3) {
  %a = tenon.reshape %x : (!f32_2x3) -> !f32_6
  %b = tenon.reshape %a : (!f32_6) -> !f32_3x2
  %c = tenon.reshape %b : (!f32_3x2) -> !f32_2x3
  return %b, %c : !f32_3x2, !f32_2x3
}

// CHECK: = tenon.reshape %arg0
// CHECK: return %0, %arg0
