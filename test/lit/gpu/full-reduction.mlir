// RUN: tenon-opt %s --tenon-attach-target=device=webgpu --tenon-pipeline --tenon-print-sources -o /dev/null \
// RUN:   | FileCheck %s
// A sum of everything takes two dispatches: many workgroups, and then one for their results.

!f32_1 = !tenon.tensor<f32[1]>
!f32_1000000 = !tenon.tensor<f32[1000000]>

func.func @main(%arg0: !f32_1000000) -> !f32_1 {
  %0 = tenon.reduce add %arg0 axes [0] : (!f32_1000000) -> !f32_1
  return %0 : !f32_1
}

// CHECK-COUNT-2: @compute
// CHECK-NOT: @compute
