// RUN: tenon-opt %s --tenon-attach-target=device=opencl --tenon-pipeline --tenon-print-sources -o /dev/null \
// RUN:   | FileCheck %s
// RUN: not tenon compile %s --device webgpu --emit source 2>&1 \
// RUN:   | FileCheck %s --check-prefix=WGSL
// OpenCL indexes a tensor in 64 bits where 32 do not do. WGSL cannot.

!u8_3000000000 = !tenon.tensor<u8[3000000000]>

func.func @main(%arg0: !u8_3000000000) -> !u8_3000000000 {
  %0 = tenon.map not(%arg0) : (!u8_3000000000) -> !u8_3000000000 loc("flip"("not"))
  return %0 : !u8_3000000000
}

// CHECK: long group_count, long tag
// WGSL: node "flip" (not): WebGPU cannot index a tensor of about 2^31 elements or more
