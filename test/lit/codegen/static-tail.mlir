// RUN: tenon-opt %s --tenon-attach-target=cpu=x86-64-v3 --tenon-pipeline --tenon-emit-loops \
// RUN:   | FileCheck %s --implicit-check-not=masked
// The end of a fixed extent is a shorter vector, which needs no mask.

!f32_1003 = !tenon.tensor<f32[1003]>

func.func @main(%arg0: !f32_1003, %arg1: !f32_1003) -> !f32_1003 {
  %0 = tenon.map add(%arg0, %arg1) : (!f32_1003, !f32_1003) -> !f32_1003
  return %0 : !f32_1003
}

// CHECK: llvm.store {{.*}} : vector<3xf32>
