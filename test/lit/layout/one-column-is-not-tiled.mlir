// RUN: tenon-opt --tenon-attach-target --tenon-lay-out-for-cpu %s | FileCheck %s --implicit-check-not=tenon.copy --implicit-check-not=tenon.contract
// A matrix times a vector is a reduction along each row.

!f32_32x1 = !tenon.tensor<f32[32, 1]>
!f32_32x32 = !tenon.tensor<f32[32, 32]>

func.func @main(%x: !f32_32x32, %w: !f32_32x1) -> !f32_32x1 {
  %y = tenon.matmul %x, %w : (!f32_32x32, !f32_32x1) -> !f32_32x1
  return %y : !f32_32x1
}

// CHECK: tenon.matmul %arg0, %arg1
