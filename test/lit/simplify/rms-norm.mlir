// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// RMS normalization is recovered, over a dynamic axis too.

!f32_n = !tenon.tensor<f32[n]>
!i64_1 = !tenon.tensor<i64[1]>
!f32_1 = !tenon.tensor<f32[1]>

func.func @main(%x: !f32_n) -> !f32_n {
  %k = tenon.dims [n] : !i64_1
  %p = tenon.map mul(%x, %x) : (!f32_n, !f32_n) -> !f32_n
  %q = tenon.reduce add %p axes [0] : (!f32_n) -> !f32_1
  %c = tenon.map cast(%k) : (!i64_1) -> !f32_1
  %v = tenon.map div(%q, %c) : (!f32_1, !f32_1) -> !f32_1
  %r = tenon.map sqrt(%v) : (!f32_1) -> !f32_1
  %one = tenon.constant dense<1.0> : tensor<1xf32> -> !f32_1
  %i = tenon.map div(%one, %r) : (!f32_1, !f32_1) -> !f32_1
  %scale = tenon.broadcast %i : (!f32_1) -> !f32_n
  %y = tenon.map mul(%scale, %x) : (!f32_n, !f32_n) -> !f32_n
  return %y : !f32_n
}

// CHECK: = tenon.normalize %arg0 axes [0] epsilon 0.0
