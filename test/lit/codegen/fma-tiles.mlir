// RUN: tenon-opt %s --tenon-attach-target=cpu=x86-64-v3 --tenon-pipeline --tenon-emit-loops \
// RUN:   | FileCheck %s
// RUN: tenon compile %s --target x86_64-linux-gnu --cpu x86-64-v4 --emit asm \
// RUN:   | FileCheck %s --check-prefix=AVX512
// RUN: tenon compile %s --target x86_64-linux-gnu --cpu x86-64 --emit asm \
// RUN:   | FileCheck %s --check-prefix=SSE --implicit-check-not=fmaf --implicit-check-not=vfmadd
// The depth loop of a product carries a tile of accumulators, and stores nothing.

!f32_192x192 = !tenon.tensor<f32[192, 192]>

func.func @main(%arg0: !f32_192x192, %arg1: !f32_192x192) -> !f32_192x192 {
  %0 = tenon.matmul %arg0, %arg1 : (!f32_192x192, !f32_192x192) -> !f32_192x192
  return %0 : !f32_192x192
}

// CHECK: scf.for {{.*}} iter_args({{.*}} -> (vector<8xf32>{{(, vector<8xf32>){7,}(.*)}})
// CHECK-NOT: llvm.store
// CHECK: vector.fma {{.*}} : vector<8xf32>
// CHECK-NOT: llvm.store
// CHECK: scf.yield

// AVX512-COUNT-16: vfmadd{{[0-9]+}}ps {{.*}}%zmm
// SSE: mulps
