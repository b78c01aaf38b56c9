// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// A result that is also needed unscaled keeps its weights.

!f32_1x2x1 = !tenon.tensor<f32[1, 2, 1]>
!f32_1x2x2 = !tenon.tensor<f32[1, 2, 2]>
!f32_1x1x2 = !tenon.tensor<f32[1, 1, 2]>
!f32_1x1x1 = !tenon.tensor<f32[1, 1, 1]>

func.func @main(%x: !f32_1x2x1) -> (!f32_1x2x2, !f32_1x2x2) {
  %w = tenon.constant dense<[[[1.0, 2.0]]]> : tensor<1x1x2xf32> -> !f32_1x1x2
  %c = tenon.conv %x, %w strides [1] dilations [1] groups 1 : (!f32_1x2x1, !f32_1x1x2) -> !f32_1x2x2
  %s_one = tenon.constant dense<3.0> : tensor<1x1x1xf32> -> !f32_1x1x1
  %s = tenon.broadcast %s_one : (!f32_1x1x1) -> !f32_1x2x2
  %a = tenon.map mul(%c, %s) : (!f32_1x2x2, !f32_1x2x2) -> !f32_1x2x2
  return %a, %c : !f32_1x2x2, !f32_1x2x2
}

// CHECK: = tenon.constant
// CHECK: = tenon.conv
// CHECK: = tenon.constant
// CHECK: = tenon.broadcast
// CHECK: = tenon.map mul
