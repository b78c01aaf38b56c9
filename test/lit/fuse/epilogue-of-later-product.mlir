// RUN: tenon-opt --tenon-fuse %s | FileCheck %s \
// RUN:   --implicit-check-not=tenon.launch --implicit-check-not=tenon.buffer
// Where two products meet in a sum, the later one takes it.

!f32_32x32 = !tenon.tensor<f32[32, 32]>

func.func @main(%x: !f32_32x32, %w: !f32_32x32) -> !f32_32x32 {
  %a = tenon.contract %x, %w depth [32] encoding <> : (!f32_32x32, !f32_32x32) -> !f32_32x32
  %b = tenon.contract %x, %x depth [32] encoding <> : (!f32_32x32, !f32_32x32) -> !f32_32x32
  %y = tenon.map add(%a, %b) : (!f32_32x32, !f32_32x32) -> !f32_32x32
  return %y : !f32_32x32
}

// CHECK-COUNT-2: tenon.buffer
// CHECK: tenon.launch @kernel0(%arg0, %arg1, %[[A:[0-9]+]])
// CHECK: tenon.launch @kernel1(%[[A]], %arg0,
// CHECK-LABEL: func private @kernel1
// CHECK-NEXT: tenon.contract
// CHECK-NEXT: tenon.map add
