// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// A chain of scales and shifts is one of each.

!f32 = !tenon.tensor<f32[]>

func.func @main(%x: !f32) -> !f32 {
  %a = tenon.constant dense<2.0> : tensor<f32> -> !f32
  %b = tenon.constant dense<3.0> : tensor<f32> -> !f32
  %p = tenon.map mul(%x, %a) : (!f32, !f32) -> !f32
  %q = tenon.map add(%p, %b) : (!f32, !f32) -> !f32
  %r = tenon.map mul(%q, %b) : (!f32, !f32) -> !f32
  %s = tenon.map sub(%r, %a) : (!f32, !f32) -> !f32
  return %s : !f32
}

// CHECK: = tenon.constant dense<6.0
// CHECK: = tenon.map mul
// CHECK: = tenon.constant dense<7.0
// CHECK: = tenon.map add
