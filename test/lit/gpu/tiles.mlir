// RUN: tenon-opt %s --tenon-attach-target=device=opencl --tenon-pipeline \
// RUN:   | sed -n '/module @shaders/,$p' \
// RUN:   | FileCheck %s --implicit-check-not=func.func
// A product is staged in the workgroup's memory, with the next stage already being fetched, and its
// activation is applied before the only store. Layers that differ in their weights share the
// shader.

!f32_512x512 = !tenon.tensor<f32[512, 512]>

func.func @main(%arg0: !f32_512x512, %arg1: !f32_512x512, %arg2: !f32_512x512) -> !f32_512x512 {
  %0 = tenon.matmul %arg0, %arg1 : (!f32_512x512, !f32_512x512) -> !f32_512x512
  %1 = tenon.map neg(%0) : (!f32_512x512) -> !f32_512x512
  %2 = tenon.matmul %1, %arg2 : (!f32_512x512, !f32_512x512) -> !f32_512x512
  %3 = tenon.map neg(%2) : (!f32_512x512) -> !f32_512x512
  return %3 : !f32_512x512
}

// CHECK: func.func
// CHECK: scf.for
// CHECK: shader.store -1{{.*}} f32, f32, f32, f32
// CHECK: shader.fetch {{.*}} -> f32, f32, f32, f32
// CHECK: shader.barrier
// CHECK: shader.load -1
// CHECK: math.fma
// CHECK-NOT: shader.store 2
// CHECK: arith.negf
// CHECK: shader.store 2{{.*}} f32, f32, f32, f32
