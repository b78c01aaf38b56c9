// RUN: tenon-opt --tenon-attach-target --tenon-lay-out-for-cpu %s | FileCheck %s --implicit-check-not=tenon.copy
// Each group of a convolution has panels of its own.

!f32_1x7x24 = !tenon.tensor<f32[1, 7, 24]>
!f32_1x9x4 = !tenon.tensor<f32[1, 9, 4]>
!f32_3x2x24 = !tenon.tensor<f32[3, 2, 24]>

func.func @main(%x: !f32_1x9x4) -> !f32_1x7x24 {
  %w = tenon.constant dense<1.0> : tensor<3x2x24xf32> -> !f32_3x2x24
  %y = tenon.conv %x, %w strides [1] dilations [1] groups 2 : (!f32_1x9x4, !f32_3x2x24) -> !f32_1x7x24
  return %y : !f32_1x7x24
}

// CHECK: tenon.constant {{.*}} -> !tenon.tensor<f32[2, 1, 6, 16, 1]>
// CHECK: tenon.contract {{.*}} depth [3, 2] encoding <panel = 16> {{.*}}groups = 2
