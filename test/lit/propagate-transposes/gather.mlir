// RUN: tenon-opt --tenon-propagate-transposes %s | FileCheck %s --implicit-check-not=tenon.transpose
// A gather along a spatial axis, as in a resize, stays channels last.

!f32_nx2x3x4 = !tenon.tensor<f32[n, 2, 3, 4]>
!f32_1x1x4x4 = !tenon.tensor<f32[1, 1, 4, 4]>
!f32_nx2x4x4 = !tenon.tensor<f32[n, 2, 4, 4]>
!f32_nx4x2x3 = !tenon.tensor<f32[n, 4, 2, 3]>
!i64_1x1x1x4 = !tenon.tensor<i64[1, 1, 1, 4]>
!i64_nx4x2x4 = !tenon.tensor<i64[n, 4, 2, 4]>
!f32_nx4x2x4 = !tenon.tensor<f32[n, 4, 2, 4]>

func.func @main(%x: !f32_nx2x3x4, %w: !f32_1x1x4x4) -> !f32_nx2x4x4 {
  %c = tenon.conv %x, %w strides [1, 1] dilations [1, 1] groups 1 : (!f32_nx2x3x4, !f32_1x1x4x4) -> !f32_nx2x3x4
  %t = tenon.transpose %c [0, 3, 1, 2] : (!f32_nx2x3x4) -> !f32_nx4x2x3
  %i = tenon.constant dense<[[[[0, 0, 2, 1]]]]> : tensor<1x1x1x4xi64> -> !i64_1x1x1x4
  %j = tenon.broadcast %i : (!i64_1x1x1x4) -> !i64_nx4x2x4
  %g = tenon.gather %t[%j] axes [0, 1, 2, -1] : (!f32_nx4x2x3, !i64_nx4x2x4) -> !f32_nx4x2x4
  %u = tenon.transpose %g [0, 2, 3, 1] : (!f32_nx4x2x4) -> !f32_nx2x4x4
  return %u : !f32_nx2x4x4
}

// CHECK: = tenon.gather {{.*}} axes [0, 1, -1, 3]
