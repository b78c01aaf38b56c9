// RUN: tenon-opt --tenon-attach-target --tenon-lay-out-for-cpu %s | FileCheck %s --implicit-check-not=tenon.copy
// The left-hand side is read one element at a time, so any strides will do.

!f32_32x32 = !tenon.tensor<f32[32, 32]>

func.func @main(%w: !f32_32x32) -> !f32_32x32 {
  %x = tenon.transpose %w [1, 0] : (!f32_32x32) -> !f32_32x32
  %y = tenon.matmul %x, %w : (!f32_32x32, !f32_32x32) -> !f32_32x32
  return %y : !f32_32x32
}

// CHECK: %[[X:[0-9]+]] = tenon.transpose
// CHECK: tenon.contract %[[X]], %arg0 depth
