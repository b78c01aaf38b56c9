// RUN: tenon-opt --canonicalize %s | FileCheck %s --implicit-check-not="= tenon."
// Transposes compose.

!f32_2x3x4 = !tenon.tensor<f32[2, 3, 4]>
!f32_3x4x2 = !tenon.tensor<f32[3, 4, 2]>
!f32_3x2x4 = !tenon.tensor<f32[3, 2, 4]>

func.func @main(%x: !f32_2x3x4) -> !f32_3x4x2 {
  %a = tenon.transpose %x [1, 0, 2] : (!f32_2x3x4) -> !f32_3x2x4
  %b = tenon.transpose %a [0, 2, 1] : (!f32_3x2x4) -> !f32_3x4x2
  return %b : !f32_3x4x2
}

// CHECK: = tenon.transpose %arg0 [1, 2, 0]
