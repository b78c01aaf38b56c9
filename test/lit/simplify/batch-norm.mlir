// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// A shift and scale of each channel after a convolution leave scaled weights and a bias.

!f32_1x2x1 = !tenon.tensor<f32[1, 2, 1]>
!f32_1x2x2 = !tenon.tensor<f32[1, 2, 2]>
!f32_1x1x2 = !tenon.tensor<f32[1, 1, 2]>

func.func @main(%x: !f32_1x2x1) -> !f32_1x2x2 {
  %w = tenon.constant dense<[[[1.0, 2.0]]]> : tensor<1x1x2xf32> -> !f32_1x1x2
  %c = tenon.conv %x, %w strides [1] dilations [1] groups 1 : (!f32_1x2x1, !f32_1x1x2) -> !f32_1x2x2
  %t = tenon.transpose %c [0, 2, 1] : (!f32_1x2x2) -> !f32_1x2x2
  %m = tenon.constant dense<[[[1.0], [3.0]]]> : tensor<1x2x1xf32> -> !f32_1x2x1
  %mean = tenon.broadcast %m : (!f32_1x2x1) -> !f32_1x2x2
  %d = tenon.constant dense<[[[4.0], [0.5]]]> : tensor<1x2x1xf32> -> !f32_1x2x1
  %deviation = tenon.broadcast %d : (!f32_1x2x1) -> !f32_1x2x2
  %a = tenon.map sub(%t, %mean) : (!f32_1x2x2, !f32_1x2x2) -> !f32_1x2x2
  %b = tenon.map div(%a, %deviation) : (!f32_1x2x2, !f32_1x2x2) -> !f32_1x2x2
  return %b : !f32_1x2x2
}

// CHECK: = tenon.constant dense<{{.*}}2.500000e-01, 4.000000e+00]
// CHECK: = tenon.conv
// CHECK: = tenon.constant dense<{{.*}}-2.500000e-01, -6.000000e+00]
// CHECK: = tenon.broadcast
// CHECK: = tenon.map add
// CHECK: = tenon.transpose
