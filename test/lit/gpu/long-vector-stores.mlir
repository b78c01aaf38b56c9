// RUN: tenon-opt %s --tenon-attach-target=device=webgpu --tenon-pipeline --tenon-print-sources -o /dev/null \
// RUN:   | FileCheck %s
// A WGSL array has one element type, so the odd elements of a long tensor get a shader of their
// own.

!f32_1000003 = !tenon.tensor<f32[1000003]>

func.func @main(%arg0: !f32_1000003) -> !f32_1000003 {
  %0 = tenon.map neg(%arg0) : (!f32_1000003) -> !f32_1000003
  return %0 : !f32_1000003
}

// CHECK: var<storage, read_write> b1: array<vec4u>;
// CHECK: var<storage, read_write> b1: array<u32>;
