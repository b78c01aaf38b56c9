// RUN: tenon-opt --tenon-prepare-contractions %s | FileCheck %s
// A tile loads whole vectors from the rows of the right-hand side, so those must be dense.

!f32_32x32 = !tenon.tensor<f32[32, 32]>

func.func @main(%x: !f32_32x32) -> !f32_32x32 {
  %w = tenon.transpose %x [1, 0] : (!f32_32x32) -> !f32_32x32
  %y = tenon.matmul %x, %w : (!f32_32x32, !f32_32x32) -> !f32_32x32
  return %y : !f32_32x32
}

// CHECK: %[[W:[0-9]+]] = tenon.copy
// CHECK: tenon.matmul %arg0, %[[W]] {tenon.tiled}
