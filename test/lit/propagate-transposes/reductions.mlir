// RUN: tenon-opt --tenon-propagate-transposes %s | FileCheck %s --implicit-check-not=tenon.transpose
// Reduced axes follow the layout, and after global pooling only a reshape is left.

!f32_nx2x3x4 = !tenon.tensor<f32[n, 2, 3, 4]>
!f32_1x1x4x4 = !tenon.tensor<f32[1, 1, 4, 4]>
!f32_nx4x1x1 = !tenon.tensor<f32[n, 4, 1, 1]>
!f32_nx4x2x3 = !tenon.tensor<f32[n, 4, 2, 3]>

func.func @main(%x: !f32_nx2x3x4, %w: !f32_1x1x4x4) -> !f32_nx4x1x1 {
  %c = tenon.conv %x, %w strides [1, 1] dilations [1, 1] groups 1 : (!f32_nx2x3x4, !f32_1x1x4x4) -> !f32_nx2x3x4
  %t = tenon.transpose %c [0, 3, 1, 2] : (!f32_nx2x3x4) -> !f32_nx4x2x3
  %s = tenon.softmax %t axis 1 : (!f32_nx4x2x3) -> !f32_nx4x2x3
  %m = tenon.normalize %s axes [1, 2] epsilon 0.5 : (!f32_nx4x2x3) -> !f32_nx4x2x3
  %r = tenon.reduce add %m axes [2, 3] : (!f32_nx4x2x3) -> !f32_nx4x1x1
  return %r : !f32_nx4x1x1
}

// CHECK: = tenon.softmax {{.*}} axis 3
// CHECK: = tenon.normalize {{.*}} axes [1, 3]
// CHECK: = tenon.reduce add {{.*}} axes [1, 2]
// CHECK: = tenon.reshape
