// RUN: tenon compile %s --target x86_64-linux-gnu --cpu x86-64-v3 --emit asm \
// RUN:   | FileCheck %s
// f16 is converted a vector at a time, and computed in f32.

!f16_4096 = !tenon.tensor<f16[4096]>

func.func @main(%arg0: !f16_4096, %arg1: !f16_4096) -> !f16_4096 {
  %0 = tenon.map mul(%arg0, %arg1) : (!f16_4096, !f16_4096) -> !f16_4096
  return %0 : !f16_4096
}

// CHECK: vcvtph2ps {{.*}}%ymm
// CHECK: vmulps {{.*}}%ymm
// CHECK: vcvtps2ph
