// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// A sum over another count is not a mean.

!f32_5 = !tenon.tensor<f32[5]>
!f32_1 = !tenon.tensor<f32[1]>

func.func @main(%x: !f32_5) -> !f32_5 {
  %p = tenon.map mul(%x, %x) : (!f32_5, !f32_5) -> !f32_5
  %q = tenon.reduce add %p axes [0] : (!f32_5) -> !f32_1
  %c = tenon.constant dense<4.0> : tensor<1xf32> -> !f32_1
  %v = tenon.map div(%q, %c) : (!f32_1, !f32_1) -> !f32_1
  %r = tenon.map sqrt(%v) : (!f32_1) -> !f32_1
  %one = tenon.constant dense<1.0> : tensor<1xf32> -> !f32_1
  %i = tenon.map div(%one, %r) : (!f32_1, !f32_1) -> !f32_1
  %scale = tenon.broadcast %i : (!f32_1) -> !f32_5
  %y = tenon.map mul(%scale, %x) : (!f32_5, !f32_5) -> !f32_5
  return %y : !f32_5
}

// CHECK: = tenon.map mul
// CHECK: = tenon.reduce
// CHECK: = tenon.constant
// CHECK: = tenon.map mul
// CHECK: = tenon.map sqrt
// CHECK: = tenon.constant
// CHECK: = tenon.map div
// CHECK: = tenon.broadcast
// CHECK: = tenon.map mul
