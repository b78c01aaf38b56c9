// RUN: tenon-opt --tenon-propagate-transposes %s | FileCheck %s --implicit-check-not=tenon.transpose
// Maps and pads ahead of a convolution happen after the transpose.

!f32_nx4x2x3 = !tenon.tensor<f32[n, 4, 2, 3]>
!f32_1x1x4x4 = !tenon.tensor<f32[1, 1, 4, 4]>
!f32 = !tenon.tensor<f32[]>
!f32_nx3x3x4 = !tenon.tensor<f32[n, 3, 3, 4]>
!f32_nx4x3x3 = !tenon.tensor<f32[n, 4, 3, 3]>

func.func @main(%x: !f32_nx4x2x3, %w: !f32_1x1x4x4, %fill: !f32) -> !f32_nx3x3x4 {
  %s = tenon.map sigmoid(%x) : (!f32_nx4x2x3) -> !f32_nx4x2x3
  %a = tenon.map exp(%s) : (!f32_nx4x2x3) -> !f32_nx4x2x3
  %m = tenon.map mul(%s, %a) : (!f32_nx4x2x3, !f32_nx4x2x3) -> !f32_nx4x2x3
  %p = tenon.pad %m, %fill low [0, 0, 1, 0] high [0, 0, 0, 0] : (!f32_nx4x2x3, !f32) -> !f32_nx4x3x3
  %u = tenon.transpose %p [0, 2, 3, 1] : (!f32_nx4x3x3) -> !f32_nx3x3x4
  %d = tenon.conv %u, %w strides [1, 1] dilations [1, 1] groups 1 : (!f32_nx3x3x4, !f32_1x1x4x4) -> !f32_nx3x3x4
  return %d : !f32_nx3x3x4
}

// CHECK: = tenon.transpose %arg0
// CHECK: = tenon.map sigmoid
// CHECK: = tenon.map exp
// CHECK: = tenon.map mul
// CHECK: = tenon.pad {{.*}} low [0, 1, 0, 0]
// CHECK: = tenon.conv
