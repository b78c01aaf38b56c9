// RUN: tenon compile %s --target x86_64-linux-gnu --cpu x86-64-v3 --emit asm \
// RUN:   | FileCheck %s
// Bytes fill a register too.

!u8_4096 = !tenon.tensor<u8[4096]>

func.func @main(%arg0: !u8_4096, %arg1: !u8_4096) -> !u8_4096 {
  %0 = tenon.map max(%arg0, %arg1) : (!u8_4096, !u8_4096) -> !u8_4096
  return %0 : !u8_4096
}

// CHECK: vpmaxub {{.*}}%ymm
