// RUN: tenon-opt --tenon-fuse %s | FileCheck %s \
// RUN:   --implicit-check-not=tenon.launch --implicit-check-not=tenon.buffer
// Products write their columns of the joined result, which leaves the concat no work.

!f32_32x32 = !tenon.tensor<f32[32, 32]>
!f32_32x64 = !tenon.tensor<f32[32, 64]>

func.func @main(%x: !f32_32x32, %w: !f32_32x32) -> !f32_32x64 {
  %a = tenon.contract %x, %w depth [32] encoding <> : (!f32_32x32, !f32_32x32) -> !f32_32x32
  %b = tenon.contract %w, %x depth [32] encoding <> : (!f32_32x32, !f32_32x32) -> !f32_32x32
  %y = tenon.concat %a, %b axis 1 : (!f32_32x32, !f32_32x32) -> !f32_32x64
  return %y : !f32_32x64
}

// CHECK: %[[Y:.*]] = tenon.buffer
// CHECK: tenon.launch @kernel0(%arg0, %arg1, %[[Y]]) offsets [0, 0, 0]
// CHECK: tenon.launch @kernel0(%arg1, %arg0, %[[Y]]) offsets [0, 0, 32]
// CHECK: func private @kernel0{{.*}} -> (!tenon.tensor<f32[32, 32]> {tenon.strides = #tenon<exprs[64, 1]>})
