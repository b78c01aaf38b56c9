// RUN: tenon-opt --tenon-fuse %s | FileCheck %s \
// RUN:   --implicit-check-not=tenon.launch --implicit-check-not=tenon.buffer
// A costly map that depends only on the row is done once for each, and needs no buffer.

!f32_32x1 = !tenon.tensor<f32[32, 1]>
!f32_32x32 = !tenon.tensor<f32[32, 32]>

func.func @main(%x: !f32_32x1, %z: !f32_32x32) -> !f32_32x32 {
  %a = tenon.map exp(%x) : (!f32_32x1) -> !f32_32x1
  %b = tenon.broadcast %a : (!f32_32x1) -> !f32_32x32
  %y = tenon.map mul(%b, %z) : (!f32_32x32, !f32_32x32) -> !f32_32x32
  return %y : !f32_32x32
}

// CHECK: %[[Y:.*]] = tenon.buffer
// CHECK: tenon.launch @kernel0(%arg0, %arg1, %[[Y]])
