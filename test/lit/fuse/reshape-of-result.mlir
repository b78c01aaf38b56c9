// RUN: tenon-opt --tenon-fuse %s | FileCheck %s \
// RUN:   --implicit-check-not=tenon.launch --implicit-check-not=tenon.buffer
// A reshape at the end needs no kernel: its operand is written to the output.

!f32_1024 = !tenon.tensor<f32[1024]>
!f32_32x32 = !tenon.tensor<f32[32, 32]>

func.func @main(%x: !f32_32x32) -> !f32_1024 {
  %a = tenon.contract %x, %x depth [32] encoding <> : (!f32_32x32, !f32_32x32) -> !f32_32x32
  %y = tenon.reshape %a : (!f32_32x32) -> !f32_1024
  return %y : !f32_1024
}

// CHECK: %[[Y:.*]] = tenon.buffer : !tenon.tensor<f32[1024]>
// CHECK: tenon.launch @kernel0(%arg0, %[[Y]])
