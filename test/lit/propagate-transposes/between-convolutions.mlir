// RUN: tenon-opt --tenon-propagate-transposes %s | FileCheck %s --implicit-check-not=tenon.transpose
// The transposes around a bias and an activation cancel.

!f32_nx2x3x4 = !tenon.tensor<f32[n, 2, 3, 4]>
!f32_1x1x4x4 = !tenon.tensor<f32[1, 1, 4, 4]>
!f32_1x4x1x1 = !tenon.tensor<f32[1, 4, 1, 1]>
!f32_nx4x2x3 = !tenon.tensor<f32[n, 4, 2, 3]>

func.func @main(%x: !f32_nx2x3x4, %w: !f32_1x1x4x4, %bias: !f32_1x4x1x1) -> !f32_nx2x3x4 {
  %c = tenon.conv %x, %w strides [1, 1] dilations [1, 1] groups 1 : (!f32_nx2x3x4, !f32_1x1x4x4) -> !f32_nx2x3x4
  %t = tenon.transpose %c [0, 3, 1, 2] : (!f32_nx2x3x4) -> !f32_nx4x2x3
  %b = tenon.broadcast %bias : (!f32_1x4x1x1) -> !f32_nx4x2x3
  %a = tenon.map add(%t, %b) : (!f32_nx4x2x3, !f32_nx4x2x3) -> !f32_nx4x2x3
  %r = tenon.map tanh(%a) : (!f32_nx4x2x3) -> !f32_nx4x2x3
  %u = tenon.transpose %r [0, 2, 3, 1] : (!f32_nx4x2x3) -> !f32_nx2x3x4
  %d = tenon.conv %u, %w strides [1, 1] dilations [1, 1] groups 1 : (!f32_nx2x3x4, !f32_1x1x4x4) -> !f32_nx2x3x4
  return %d : !f32_nx2x3x4
}

// CHECK: = tenon.conv
// CHECK: = tenon.reshape %arg2{{.*}}f32[1, 1, 1, 4]
// CHECK: = tenon.map add
// CHECK: = tenon.map tanh
// CHECK: = tenon.conv
