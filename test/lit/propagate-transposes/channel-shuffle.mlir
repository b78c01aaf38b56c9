// RUN: tenon-opt --tenon-propagate-transposes %s | FileCheck %s --implicit-check-not=tenon.transpose
// A channel shuffle transposes only channels.

!f32_nx2x3x4 = !tenon.tensor<f32[n, 2, 3, 4]>
!f32_1x1x4x4 = !tenon.tensor<f32[1, 1, 4, 4]>
!f32_nx4x2x3 = !tenon.tensor<f32[n, 4, 2, 3]>
!f32_nx2x2x2x3 = !tenon.tensor<f32[n, 2, 2, 2, 3]>

func.func @main(%x: !f32_nx2x3x4, %w: !f32_1x1x4x4) -> !f32_nx2x3x4 {
  %c = tenon.conv %x, %w strides [1, 1] dilations [1, 1] groups 1 : (!f32_nx2x3x4, !f32_1x1x4x4) -> !f32_nx2x3x4
  %t = tenon.transpose %c [0, 3, 1, 2] : (!f32_nx2x3x4) -> !f32_nx4x2x3
  %a = tenon.reshape %t : (!f32_nx4x2x3) -> !f32_nx2x2x2x3
  %b = tenon.transpose %a [0, 2, 1, 3, 4] : (!f32_nx2x2x2x3) -> !f32_nx2x2x2x3
  %s = tenon.reshape %b : (!f32_nx2x2x2x3) -> !f32_nx4x2x3
  %u = tenon.transpose %s [0, 2, 3, 1] : (!f32_nx4x2x3) -> !f32_nx2x3x4
  return %u : !f32_nx2x3x4
}

// CHECK: = tenon.reshape {{.*}}f32[n, 2, 3, 2, 2]
// CHECK: = tenon.transpose {{.*}} [0, 1, 2, 4, 3]
// CHECK: = tenon.reshape
