// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// A scale that varies along another axis cannot go into the weights.

!f32_1x2x1 = !tenon.tensor<f32[1, 2, 1]>
!f32_1x2x2 = !tenon.tensor<f32[1, 2, 2]>
!f32_1x1x2 = !tenon.tensor<f32[1, 1, 2]>

func.func @main(%x: !f32_1x2x1) -> !f32_1x2x2 {
  %w = tenon.constant dense<[[[1.0, 2.0]]]> : tensor<1x1x2xf32> -> !f32_1x1x2
  %c = tenon.conv %x, %w strides [1] dilations [1] groups 1 : (!f32_1x2x1, !f32_1x1x2) -> !f32_1x2x2
  %s = tenon.constant dense<[[[4.0], [0.5]]]> : tensor<1x2x1xf32> -> !f32_1x2x1
  %scale = tenon.broadcast %s : (!f32_1x2x1) -> !f32_1x2x2
  %a = tenon.map mul(%c, %scale) : (!f32_1x2x2, !f32_1x2x2) -> !f32_1x2x2
  return %a : !f32_1x2x2
}

// CHECK: = tenon.constant
// CHECK: = tenon.conv
// CHECK: = tenon.constant
// CHECK: = tenon.broadcast
// CHECK: = tenon.map mul
