// RUN: tenon compile %s --target x86_64-linux-gnu --cpu x86-64-v4 --emit llvm \
// RUN:   | FileCheck %s --implicit-check-not='load float'
// RUN: tenon compile %s --target x86_64-linux-gnu --cpu x86-64-v3 --emit asm \
// RUN:   | FileCheck %s --check-prefix=AVX2 --implicit-check-not=addss
// The end of a dynamic extent is one masked step, not a scalar loop.

!f32_n = !tenon.tensor<f32[n]>

func.func @main(%arg0: !f32_n, %arg1: !f32_n) -> !f32_n {
  %0 = tenon.map add(%arg0, %arg1) : (!f32_n, !f32_n) -> !f32_n
  return %0 : !f32_n
}

// CHECK-COUNT-2: call <16 x float> @llvm.masked.load
// CHECK: call void @llvm.masked.store.v16f32

// AVX2: vmaskmovps
