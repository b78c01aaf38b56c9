// RUN: tenon-opt --tenon-fuse %s | FileCheck %s \
// RUN:   --implicit-check-not=tenon.launch --implicit-check-not=tenon.buffer
// A piece that another piece needs is read from the concat, so nothing else is stored.

!f32_32x32 = !tenon.tensor<f32[32, 32]>
!f32_32x64 = !tenon.tensor<f32[32, 64]>

func.func @main(%x: !f32_32x32) -> !f32_32x64 {
  %e = tenon.map exp(%x) : (!f32_32x32) -> !f32_32x32
  %a = tenon.map add(%e, %x) : (!f32_32x32, !f32_32x32) -> !f32_32x32
  %b = tenon.map tanh(%a) : (!f32_32x32) -> !f32_32x32
  %y = tenon.concat %b, %a axis 1 : (!f32_32x32, !f32_32x32) -> !f32_32x64
  return %y : !f32_32x64
}

// CHECK: %[[Y:.*]] = tenon.buffer
// CHECK: tenon.launch @kernel0(%arg0, %[[Y]]) offsets [0, 32]
// CHECK: tenon.launch @kernel1(%[[Y]], %[[Y]]) offsets [32, 0]
