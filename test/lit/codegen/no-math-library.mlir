// RUN: tenon compile %s --target x86_64-linux-gnu --cpu x86-64 --emit llvm \
// RUN:   | FileCheck %s --implicit-check-not='declare {{[^@]*}}@{{[a-z]+f}}('
// RUN: tenon compile %s --target x86_64-linux-gnu --cpu x86-64 --emit asm \
// RUN:   | FileCheck %s --check-prefix=ASM --implicit-check-not='call{{.*}}f@PLT'
// The f32 functions are inline vector code, even on the baseline.

!f32_64 = !tenon.tensor<f32[64]>

func.func @main(%arg0: !f32_64, %arg1: !f32_64) -> !f32_64 {
  %0 = tenon.map pow(%arg0, %arg1) : (!f32_64, !f32_64) -> !f32_64
  %1 = tenon.map sin(%0) : (!f32_64) -> !f32_64
  %2 = tenon.map erf(%1) : (!f32_64) -> !f32_64
  %3 = tenon.map floor(%2) : (!f32_64) -> !f32_64
  return %3 : !f32_64
}

// CHECK: fmul {{.*}}<4 x float>
// ASM: mulps
