// RUN: tenon-opt --tenon-propagate-transposes %s | FileCheck %s --implicit-check-not=tenon.transpose
// Concat, pad, slice and pool are restated for channels last.

!f32_nx2x3x4 = !tenon.tensor<f32[n, 2, 3, 4]>
!f32_1x1x4x4 = !tenon.tensor<f32[1, 1, 4, 4]>
!f32 = !tenon.tensor<f32[]>
!f32_nx4x1x2 = !tenon.tensor<f32[n, 4, 1, 2]>
!f32_nx4x2x3 = !tenon.tensor<f32[n, 4, 2, 3]>
!f32_nx8x2x3 = !tenon.tensor<f32[n, 8, 2, 3]>
!f32_nx8x3x5 = !tenon.tensor<f32[n, 8, 3, 5]>
!f32_nx4x3x5 = !tenon.tensor<f32[n, 4, 3, 5]>

func.func @main(%x: !f32_nx2x3x4, %w: !f32_1x1x4x4, %fill: !f32) -> !f32_nx4x1x2 {
  %c = tenon.conv %x, %w strides [1, 1] dilations [1, 1] groups 1 : (!f32_nx2x3x4, !f32_1x1x4x4) -> !f32_nx2x3x4
  %t = tenon.transpose %c [0, 3, 1, 2] : (!f32_nx2x3x4) -> !f32_nx4x2x3
  %a = tenon.concat %t, %t axis 1 : (!f32_nx4x2x3, !f32_nx4x2x3) -> !f32_nx8x2x3
  %b = tenon.pad %a, %fill low [0, 0, 1, 0] high [0, 0, 0, 2] : (!f32_nx8x2x3, !f32) -> !f32_nx8x3x5
  %s = tenon.slice %b starts [0, 7, 0, 0] steps [1, -2, 1, 1] : (!f32_nx8x3x5) -> !f32_nx4x3x5
  %p = tenon.pool max %s window [1, 1, 3, 2] strides [1, 1, 1, 2] dilations [1, 1, 1, 1] : (!f32_nx4x3x5) -> !f32_nx4x1x2
  return %p : !f32_nx4x1x2
}

// CHECK: = tenon.concat {{.*}} axis 3
// CHECK: = tenon.pad {{.*}} low [0, 1, 0, 0] high [0, 0, 2, 0]
// CHECK: = tenon.slice {{.*}} starts [0, 0, 0, 7] steps [1, 1, 1, -2]
// CHECK: = tenon.pool {{.*}} window [1, 3, 2, 1] strides [1, 1, 2, 1]
// CHECK: = tenon.transpose
