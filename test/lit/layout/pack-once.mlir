// RUN: tenon-opt --tenon-attach-target --tenon-lay-out-for-cpu %s | FileCheck %s
// Two products with one weight share its panels.

!f32_4x8 = !tenon.tensor<f32[4, 8]>
!f32_8x8 = !tenon.tensor<f32[8, 8]>

func.func @main(%x: !f32_4x8) -> !f32_4x8 {
  %w = tenon.constant dense<1.0> : tensor<8x8xf32> -> !f32_8x8
  %h = tenon.matmul %x, %w : (!f32_4x8, !f32_8x8) -> !f32_4x8
  %y = tenon.matmul %h, %w : (!f32_4x8, !f32_8x8) -> !f32_4x8
  return %y : !f32_4x8
}

// CHECK: tenon.constant
// CHECK-NOT: tenon.constant
// CHECK: tenon.contract %arg0, %[[W:[0-9]+]]
// CHECK-NEXT: tenon.contract %{{[0-9]+}}, %[[W]]
