// RUN: tenon-opt %s --tenon-attach-target=device=opencl --tenon-pipeline \
// RUN:   | sed -n '/module @shaders/,$p' \
// RUN:   | FileCheck %s --implicit-check-not=scf.for
// A short row stays in registers through the three passes of a softmax.

!f32_96x128 = !tenon.tensor<f32[96, 128]>

func.func @main(%arg0: !f32_96x128) -> !f32_96x128 {
  %0 = tenon.softmax %arg0 axis 1 : (!f32_96x128) -> !f32_96x128
  return %0 : !f32_96x128
}

// CHECK: shader.fetch
// CHECK: shader.barrier
// CHECK-NOT: shader.fetch
// CHECK: math.exp
// CHECK-NOT: shader.fetch
// CHECK: shader.barrier
// CHECK-NOT: {{shader.fetch|math.exp}}
