// RUN: tenon-opt %s --tenon-attach-target=device=opencl --tenon-pipeline --tenon-print-sources -o /dev/null \
// RUN:   | FileCheck %s
// RUN: not tenon compile %s --device webgpu --emit source 2>&1 \
// RUN:   | FileCheck %s --check-prefix=WGSL
// A reduction indexes every element of a broadcast, though none is stored.

!i32_1x3 = !tenon.tensor<i32[1, 3]>
!i32_3 = !tenon.tensor<i32[3]>
!i32_3000000000x3 = !tenon.tensor<i32[3000000000, 3]>

func.func @main(%arg0: !i32_3) -> !i32_1x3 {
  %0 = tenon.reshape %arg0 : (!i32_3) -> !i32_1x3
  %1 = tenon.broadcast %0 : (!i32_1x3) -> !i32_3000000000x3 loc("many"("broadcast"))
  %2 = tenon.reduce add %1 axes [0] : (!i32_3000000000x3) -> !i32_1x3
  return %2 : !i32_1x3
}

// CHECK: long group_count, long tag
// WGSL: node "many" (broadcast): WebGPU cannot index a tensor of about 2^31 elements or more
