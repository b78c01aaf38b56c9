// RUN: tenon-opt %s --tenon-attach-target=device=opencl --tenon-pipeline \
// RUN:   | sed -n '/module @shaders/,$p' \
// RUN:   | FileCheck %s
// RUN: tenon-opt %s --tenon-attach-target=device=opencl --tenon-pipeline --tenon-print-sources -o /dev/null \
// RUN:   | FileCheck %s --check-prefix=OPENCL
// RUN: tenon-opt %s --tenon-attach-target=device=webgpu --tenon-pipeline --tenon-print-sources -o /dev/null \
// RUN:   | FileCheck %s --check-prefix=WGSL
// An elementwise kernel moves whole vectors with 32-bit indices, and the odd elements apart.

!f32_4099 = !tenon.tensor<f32[4099]>

func.func @main(%arg0: !f32_4099) -> !f32_4099 {
  %0 = tenon.map neg(%arg0) : (!f32_4099) -> !f32_4099
  return %0 : !f32_4099
}

// CHECK: shader.fetch 0{{.*}} : i32 -> f32, f32, f32, f32
// CHECK: shader.store 1{{.*}} : i32, f32, f32, f32, f32
// CHECK: shader.fetch 0[{{.*}} + 4096] : i32 -> f32{{$}}
// CHECK-NOT: func.func

// OPENCL: global const uchar *restrict b0, ulong b0_bytes,
// OPENCL: (global const float4 *)(b0 + b0_bytes)

// WGSL: @binding(0) var<storage, read> b0: array<vec4u>;
// WGSL: @binding(1) var<storage, read_write> b1:
