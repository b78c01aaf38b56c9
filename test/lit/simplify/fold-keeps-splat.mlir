// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// A sum of large splats is a splat.

!f32_128x128 = !tenon.tensor<f32[128, 128]>
!f32_1x1 = !tenon.tensor<f32[1, 1]>

func.func @main() -> !f32_128x128 {
  %a_one = tenon.constant dense<1.0> : tensor<1x1xf32> -> !f32_1x1
  %a = tenon.broadcast %a_one : (!f32_1x1) -> !f32_128x128
  %b = tenon.map add(%a, %a) : (!f32_128x128, !f32_128x128) -> !f32_128x128
  return %b : !f32_128x128
}

// CHECK: = tenon.constant dense<2.0{{.*}}tensor<1x1xf32>
// CHECK: = tenon.broadcast
