// RUN: tenon-opt %s --tenon-attach-target=cpu=x86-64-v3 --tenon-pipeline --tenon-emit-loops \
// RUN:   | FileCheck %s
// An activation after a product is applied to the accumulators, before the only store.

!f32_96x96 = !tenon.tensor<f32[96, 96]>

func.func @main(%arg0: !f32_96x96, %arg1: !f32_96x96) -> !f32_96x96 {
  %0 = tenon.matmul %arg0, %arg1 : (!f32_96x96, !f32_96x96) -> !f32_96x96
  %1 = tenon.map neg(%0) : (!f32_96x96) -> !f32_96x96
  return %1 : !f32_96x96
}

// CHECK: llvm.func
// CHECK-NOT: llvm.store
// CHECK: %[[RESULT:.*]] = arith.negf %{{[0-9]+}}#{{[0-9]+}} : vector<8xf32>
// CHECK: llvm.store %[[RESULT]]
// CHECK-NOT: llvm.func
