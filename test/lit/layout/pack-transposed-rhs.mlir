// RUN: tenon-opt --tenon-attach-target --tenon-lay-out-for-cpu %s | FileCheck %s
// A right-hand side that must be copied anyway is copied into panels.

!f32_32x32 = !tenon.tensor<f32[32, 32]>

func.func @main(%x: !f32_32x32) -> !f32_32x32 {
  %w = tenon.transpose %x [1, 0] : (!f32_32x32) -> !f32_32x32
  %y = tenon.matmul %x, %w : (!f32_32x32, !f32_32x32) -> !f32_32x32
  return %y : !f32_32x32
}

// CHECK: tenon.copy {{.*}} : !tenon.tensor<f32[1, 1, 2, 32, 16, 1]>
