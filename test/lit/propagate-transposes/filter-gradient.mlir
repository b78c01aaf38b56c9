// RUN: tenon-opt --tenon-propagate-transposes %s | FileCheck %s --implicit-check-not=tenon.transpose
// A convolution over the batch axis, as for the gradient of a filter, reads through its transpose.

!f32_2x3x4 = !tenon.tensor<f32[2, 3, 4]>
!f32_3x2x5 = !tenon.tensor<f32[3, 2, 5]>
!f32 = !tenon.tensor<f32[]>
!f32_4x3x5 = !tenon.tensor<f32[4, 3, 5]>
!f32_2x5x4 = !tenon.tensor<f32[2, 5, 4]>
!f32_4x5x2 = !tenon.tensor<f32[4, 5, 2]>

func.func @main(%x: !f32_2x3x4, %g: !f32_3x2x5, %fill: !f32) -> !f32_4x3x5 {
  %p = tenon.pad %x, %fill low [0, 1, 0] high [0, 1, 0] : (!f32_2x3x4, !f32) -> !f32_2x5x4
  %t = tenon.transpose %p [2, 1, 0] : (!f32_2x5x4) -> !f32_4x5x2
  %c = tenon.conv %t, %g strides [1] dilations [1] groups 1 : (!f32_4x5x2, !f32_3x2x5) -> !f32_4x3x5
  return %c : !f32_4x3x5
}

// CHECK: tenon.pad
// CHECK: tenon.transpose
// CHECK: tenon.conv
