// RUN: tenon compile %s --target x86_64-linux-gnu --cpu x86-64 --emit asm \
// RUN:   | FileCheck %s --check-prefix=SSE --implicit-check-not=ymm
// RUN: tenon compile %s --target x86_64-linux-gnu --cpu x86-64-v3 --emit asm \
// RUN:   | FileCheck %s --check-prefix=AVX2 --implicit-check-not=zmm
// RUN: tenon compile %s --target x86_64-linux-gnu --cpu x86-64-v4 --emit asm \
// RUN:   | FileCheck %s --check-prefix=AVX512
// RUN: tenon compile %s --target aarch64-linux-gnu --emit asm \
// RUN:   | FileCheck %s --check-prefix=NEON
// An elementwise loop uses the widest registers that its target has.

!f32_4096 = !tenon.tensor<f32[4096]>

func.func @main(%arg0: !f32_4096, %arg1: !f32_4096) -> !f32_4096 {
  %0 = tenon.map add(%arg0, %arg1) : (!f32_4096, !f32_4096) -> !f32_4096
  return %0 : !f32_4096
}

// SSE: addps {{.*}}%xmm
// AVX2: vaddps {{.*}}%ymm
// AVX512: vaddps {{.*}}%zmm
// NEON: fadd v{{[0-9]+}}.4s
