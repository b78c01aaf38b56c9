// RUN: tenon-opt --tenon-fuse %s | FileCheck %s \
// RUN:   --implicit-check-not=tenon.launch --implicit-check-not=tenon.buffer
// A tile reads each element of its operands many times, so a map before it is stored.

!f32_32x32 = !tenon.tensor<f32[32, 32]>

func.func @main(%x: !f32_32x32, %w: !f32_32x32) -> !f32_32x32 {
  %a = tenon.map neg(%x) : (!f32_32x32) -> !f32_32x32
  %y = tenon.contract %a, %w depth [32] encoding <> : (!f32_32x32, !f32_32x32) -> !f32_32x32
  return %y : !f32_32x32
}

// CHECK-COUNT-2: tenon.buffer
// CHECK: tenon.launch @kernel0(%arg0, %[[A:[0-9]+]])
// CHECK: tenon.launch @kernel1(%[[A]], %arg1,
