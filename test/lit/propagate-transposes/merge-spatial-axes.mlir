// RUN: tenon-opt --tenon-propagate-transposes %s | FileCheck %s --implicit-check-not=tenon.transpose
// Turning an image into a sequence of patches is a reshape.

!f32_nx2x3x4 = !tenon.tensor<f32[n, 2, 3, 4]>
!f32_1x1x4x4 = !tenon.tensor<f32[1, 1, 4, 4]>
!f32_nx6x4 = !tenon.tensor<f32[n, 6, 4]>
!f32_nx4x2x3 = !tenon.tensor<f32[n, 4, 2, 3]>
!f32_nx4x6 = !tenon.tensor<f32[n, 4, 6]>

func.func @main(%x: !f32_nx2x3x4, %w: !f32_1x1x4x4) -> !f32_nx6x4 {
  %c = tenon.conv %x, %w strides [1, 1] dilations [1, 1] groups 1 : (!f32_nx2x3x4, !f32_1x1x4x4) -> !f32_nx2x3x4
  %t = tenon.transpose %c [0, 3, 1, 2] : (!f32_nx2x3x4) -> !f32_nx4x2x3
  %a = tenon.reshape %t : (!f32_nx4x2x3) -> !f32_nx4x6
  %b = tenon.transpose %a [0, 2, 1] : (!f32_nx4x6) -> !f32_nx6x4
  return %b : !f32_nx6x4
}

// CHECK: = tenon.reshape {{.*}} -> !tenon.tensor<f32[n, 6, 4]>
