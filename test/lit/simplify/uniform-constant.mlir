// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// A constant of one value becomes a broadcast.

!f32_8x8 = !tenon.tensor<f32[8, 8]>

func.func @main() -> !f32_8x8 {
  %a = tenon.constant dense<3.0> : tensor<8x8xf32> -> !f32_8x8
  return %a : !f32_8x8
}

// CHECK: = tenon.constant {{.*}}tensor<1x1xf32>
// CHECK: = tenon.broadcast
