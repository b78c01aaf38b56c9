// RUN: tenon-opt --tenon-attach-target --tenon-lay-out-for-cpu %s | FileCheck %s --implicit-check-not=tenon.copy
// The views over a weight are applied as it is packed, not at run time.

!f32_16x2 = !tenon.tensor<f32[16, 2]>
!f32_2x16 = !tenon.tensor<f32[2, 16]>
!f32_4x16 = !tenon.tensor<f32[4, 16]>
!f32_4x2 = !tenon.tensor<f32[4, 2]>

func.func @main(%x: !f32_4x2) -> !f32_4x16 {
  %c = tenon.constant dense<1.0> : tensor<16x2xf32> -> !f32_16x2
  %w = tenon.transpose %c [1, 0] : (!f32_16x2) -> !f32_2x16
  %y = tenon.matmul %x, %w : (!f32_4x2, !f32_2x16) -> !f32_4x16
  return %y : !f32_4x16
}

// CHECK-NOT: f32[16, 2]
// CHECK: tenon.constant {{.*}} -> !tenon.tensor<f32[1, 1, 2, 16, 1]>
// CHECK-NOT: f32[16, 2]
// CHECK: tenon.contract
