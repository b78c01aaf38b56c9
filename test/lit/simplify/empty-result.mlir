// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// An op with an empty result computes nothing.

!f32_0x3 = !tenon.tensor<f32[0, 3]>

func.func @main(%x: !f32_0x3) -> !f32_0x3 {
  %a = tenon.map exp(%x) : (!f32_0x3) -> !f32_0x3
  return %a : !f32_0x3
}

// CHECK: = tenon.constant
// CHECK: = tenon.broadcast
