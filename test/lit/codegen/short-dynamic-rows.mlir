// RUN: tenon compile %s --target x86_64-linux-gnu --cpu x86-64-v4 --emit asm | FileCheck %s
// RUN: tenon compile %s --target x86_64-linux-gnu --cpu x86-64-v3 --emit asm | FileCheck %s
// RUN: tenon compile %s --target x86_64-linux-gnu --cpu x86-64-v4 --dim a=64 --emit asm \
// RUN:   | FileCheck %s --check-prefix=LONG
// A join of rows that may be short has a body that permutes several of them into each vector.

!left = !tenon.tensor<f32[n, a]>
!right = !tenon.tensor<f32[n, b]>
!both = !tenon.tensor<f32[n, a + b]>

func.func @main(%arg0: !left, %arg1: !right) -> !both {
  %0 = tenon.concat %arg0, %arg1 axis 1 : (!left, !right) -> !both
  return %0 : !both
}

// CHECK: vperm{{d|ps}}

// LONG-NOT: vperm{{d|ps}}
