// RUN: tenon-opt --tenon-fuse %s | FileCheck %s \
// RUN:   --implicit-check-not=tenon.launch --implicit-check-not=tenon.buffer
// A product reads its part of a split where that lies.

!f32_32x32 = !tenon.tensor<f32[32, 32]>
!f32_32x64 = !tenon.tensor<f32[32, 64]>

func.func @main(%x: !f32_32x64, %w: !f32_32x32) -> !f32_32x32 {
  %s = tenon.slice %x starts [0, 32] steps [1, 1] : (!f32_32x64) -> !f32_32x32
  %y = tenon.contract %s, %w depth [32] encoding <> : (!f32_32x32, !f32_32x32) -> !f32_32x32
  return %y : !f32_32x32
}

// CHECK: %[[Y:.*]] = tenon.buffer
// CHECK: tenon.launch @kernel0(%arg0, %arg1, %[[Y]])
