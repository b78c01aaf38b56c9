// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// Adding +0 changes -0, and a product with 0 may be NaN.

!f32 = !tenon.tensor<f32[]>

func.func @main(%x: !f32) -> (!f32, !f32, !f32) {
  %zero = tenon.constant dense<0.0> : tensor<f32> -> !f32
  %a = tenon.map add(%x, %zero) : (!f32, !f32) -> !f32
  %b = tenon.map mul(%x, %zero) : (!f32, !f32) -> !f32
  %c = tenon.map sub(%x, %x) : (!f32, !f32) -> !f32
  return %a, %b, %c : !f32, !f32, !f32
}

// CHECK: = tenon.constant
// CHECK: = tenon.map add
// CHECK: = tenon.map mul
// CHECK: = tenon.map sub
