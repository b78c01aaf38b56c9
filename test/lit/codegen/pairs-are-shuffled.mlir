// RUN: tenon-opt %s --tenon-attach-target=cpu=x86-64-v3 --tenon-pipeline --tenon-emit-loops \
// RUN:   | FileCheck %s --implicit-check-not=vector.from_elements
// Pairs are loaded and stored as whole vectors, and shuffled apart and together.

!f32_1024x1 = !tenon.tensor<f32[1024, 1]>
!f32_1024x2 = !tenon.tensor<f32[1024, 2]>

func.func @main(%arg0: !f32_1024x2) -> !f32_1024x2 {
  %0 = tenon.slice %arg0 starts [0, 0] steps [1, 1] : (!f32_1024x2) -> !f32_1024x1
  %1 = tenon.slice %arg0 starts [0, 1] steps [1, 1] : (!f32_1024x2) -> !f32_1024x1
  %2 = tenon.map hypot(%0, %1) : (!f32_1024x1, !f32_1024x1) -> !f32_1024x1
  %3 = tenon.map atan2(%1, %0) : (!f32_1024x1, !f32_1024x1) -> !f32_1024x1
  %4 = tenon.concat %2, %3 axis 1 : (!f32_1024x1, !f32_1024x1) -> !f32_1024x2
  return %4 : !f32_1024x2
}

// CHECK: vector.shuffle {{.*}} [0, 2, 4, 6,
// CHECK: %[[PAIRS:.*]] = vector.shuffle {{.*}} [0, {{[0-9]+}}, 1, {{[0-9]+}}, 2,
// CHECK: llvm.store %[[PAIRS]]
