// RUN: tenon-opt --tenon-attach-target --tenon-lay-out-for-cpu %s | FileCheck %s --implicit-check-not=tenon.copy
// Narrow groups share their panels, and the kernel is told which padding it may skip.

!x = !tenon.tensor<f32[1, n, 32]>
!padded = !tenon.tensor<f32[1, n + 4, 32]>
!w = !tenon.tensor<f32[5, 4, 32]>
!scalar = !tenon.tensor<f32[]>

// CHECK: tenon.constant {{.*}} -> !tenon.tensor<f32[1, 1, 2, 20, 16, 1]>
// CHECK: tenon.contract {{.*}} depth [5, 4] encoding <> {{.*}}groups = 8 {{.*}}margins = array<i64: 3, 1>
func.func @main(%x: !x) -> !x {
  %zero = tenon.constant dense<0.0> : tensor<f32> -> !scalar
  %w = tenon.constant dense<1.0> : tensor<5x4x32xf32> -> !w
  %p = tenon.pad %x, %zero low [0, 3, 0] high [0, 1, 0] : (!x, !scalar) -> !padded
  %y = tenon.conv %p, %w strides [1] dilations [1] groups 8 : (!padded, !w) -> !x
  return %y : !x
}
