// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// A small integer power is a product, of a negative base too.

!f32_16 = !tenon.tensor<f32[16]>
!f32_1 = !tenon.tensor<f32[1]>

func.func @main(%x: !f32_16) -> !f32_16 {
  %e_one = tenon.constant dense<3.0> : tensor<1xf32> -> !f32_1
  %e = tenon.broadcast %e_one : (!f32_1) -> !f32_16
  %a = tenon.map pow(%x, %e) : (!f32_16, !f32_16) -> !f32_16
  return %a : !f32_16
}

// CHECK: = tenon.map mul(%arg0, %arg0)
// CHECK: = tenon.map mul(%0, %arg0)
