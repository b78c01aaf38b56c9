// RUN: tenon-opt --tenon-attach-target --tenon-lay-out-for-cpu %s | FileCheck %s --implicit-check-not=tenon.copy
// A constant right-hand side becomes zero-padded panels of 64 bytes.

!f32_2x20 = !tenon.tensor<f32[2, 20]>
!f32_4x2 = !tenon.tensor<f32[4, 2]>
!f32_4x20 = !tenon.tensor<f32[4, 20]>

func.func @main(%x: !f32_4x2) -> !f32_4x20 {
  %w = tenon.constant dense<1.0> : tensor<2x20xf32> -> !f32_2x20
  %y = tenon.matmul %x, %w : (!f32_4x2, !f32_2x20) -> !f32_4x20
  return %y : !f32_4x20
}

// CHECK-NOT: tenon.constant dense<1.0
// CHECK: tenon.constant {{.*}} -> !tenon.tensor<f32[1, 2, 2, 16, 1]>
// CHECK: tenon.contract {{.*}} depth [2] encoding <panel = 16>
