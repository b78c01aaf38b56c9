// RUN: tenon-opt --tenon-propagate-transposes %s | FileCheck %s --implicit-check-not=tenon.transpose
// A reshape that merges channels with positions gets the original layout.

!f32_nx2x3x4 = !tenon.tensor<f32[n, 2, 3, 4]>
!f32_1x1x4x4 = !tenon.tensor<f32[1, 1, 4, 4]>
!f32_nx8x3 = !tenon.tensor<f32[n, 8, 3]>
!f32_nx4x2x3 = !tenon.tensor<f32[n, 4, 2, 3]>

func.func @main(%x: !f32_nx2x3x4, %w: !f32_1x1x4x4) -> !f32_nx8x3 {
  %c = tenon.conv %x, %w strides [1, 1] dilations [1, 1] groups 1 : (!f32_nx2x3x4, !f32_1x1x4x4) -> !f32_nx2x3x4
  %t = tenon.transpose %c [0, 3, 1, 2] : (!f32_nx2x3x4) -> !f32_nx4x2x3
  %a = tenon.map tanh(%t) : (!f32_nx4x2x3) -> !f32_nx4x2x3
  %b = tenon.reshape %a : (!f32_nx4x2x3) -> !f32_nx8x3
  return %b : !f32_nx8x3
}

// CHECK: = tenon.map tanh
// CHECK: = tenon.transpose {{.*}} [0, 3, 1, 2]
// CHECK: = tenon.reshape
