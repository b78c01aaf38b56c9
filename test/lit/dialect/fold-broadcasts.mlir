// RUN: tenon-opt --canonicalize %s | FileCheck %s --implicit-check-not="= tenon."
// Broadcasts in a row are one.

!f32_1x1 = !tenon.tensor<f32[1, 1]>
!f32_2x3 = !tenon.tensor<f32[2, 3]>
!f32_2x1 = !tenon.tensor<f32[2, 1]>

func.func @main(%x: !f32_1x1) -> !f32_2x3 {
  %a = tenon.broadcast %x : (!f32_1x1) -> !f32_2x1
  %b = tenon.broadcast %a : (!f32_2x1) -> !f32_2x3
  return %b : !f32_2x3
}

// CHECK: = tenon.broadcast %arg0
