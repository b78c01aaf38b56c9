// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// A reshape that merges a repeated axis with another stays above.

!f32_4x1 = !tenon.tensor<f32[4, 1]>
!f32_24 = !tenon.tensor<f32[24]>
!f32_4x6 = !tenon.tensor<f32[4, 6]>

func.func @main(%x: !f32_4x1) -> !f32_24 {
  %a = tenon.broadcast %x : (!f32_4x1) -> !f32_4x6
  %b = tenon.reshape %a : (!f32_4x6) -> !f32_24
  return %b : !f32_24
}

// CHECK: = tenon.broadcast
// CHECK: = tenon.reshape
