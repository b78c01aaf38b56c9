// RUN: tenon-opt --tenon-attach-target --tenon-lay-out-for-cpu %s | FileCheck %s --implicit-check-not=tenon.copy
// A weight that a batch shares is packed once, not for each matrix.

!f32_1x2x16 = !tenon.tensor<f32[1, 2, 16]>
!f32_nx2x16 = !tenon.tensor<f32[n, 2, 16]>
!f32_nx4x16 = !tenon.tensor<f32[n, 4, 16]>
!f32_nx4x2 = !tenon.tensor<f32[n, 4, 2]>

func.func @main(%x: !f32_nx4x2) -> !f32_nx4x16 {
  %c = tenon.constant dense<1.0> : tensor<1x2x16xf32> -> !f32_1x2x16
  %w = tenon.broadcast %c : (!f32_1x2x16) -> !f32_nx2x16
  %y = tenon.matmul %x, %w : (!f32_nx4x2, !f32_nx2x16) -> !f32_nx4x16
  return %y : !f32_nx4x16
}

// CHECK: tenon.constant {{.*}} -> !tenon.tensor<f32[1, 1, 1, 2, 16, 1]>
// CHECK: %[[W:[0-9]+]] = tenon.broadcast {{.*}} -> !tenon.tensor<f32[n, 1, 1, 2, 16, 1]>
// CHECK: tenon.contract %arg0, %[[W]] depth
