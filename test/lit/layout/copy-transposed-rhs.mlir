// RUN: tenon-opt --tenon-attach-target --tenon-lay-out-for-cpu %s | FileCheck %s
// A tile loads whole vectors from the rows of the right-hand side, so those must be dense.

!f32_24x24 = !tenon.tensor<f32[24, 24]>

func.func @main(%x: !f32_24x24) -> !f32_24x24 {
  %w = tenon.transpose %x [1, 0] : (!f32_24x24) -> !f32_24x24
  %y = tenon.matmul %x, %w : (!f32_24x24, !f32_24x24) -> !f32_24x24
  return %y : !f32_24x24
}

// CHECK: %[[W:[0-9]+]] = tenon.copy
// CHECK: tenon.contract %arg0, %[[W]] depth
