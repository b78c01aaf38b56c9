// RUN: tenon-opt --tenon-fuse %s | FileCheck %s \
// RUN:   --implicit-check-not=tenon.launch --implicit-check-not=tenon.buffer
// A costly map that every row would repeat is stored.

!f32_1x32 = !tenon.tensor<f32[1, 32]>
!f32_32x32 = !tenon.tensor<f32[32, 32]>

func.func @main(%x: !f32_1x32, %z: !f32_32x32) -> !f32_32x32 {
  %a = tenon.map exp(%x) : (!f32_1x32) -> !f32_1x32
  %b = tenon.broadcast %a : (!f32_1x32) -> !f32_32x32
  %y = tenon.map mul(%b, %z) : (!f32_32x32, !f32_32x32) -> !f32_32x32
  return %y : !f32_32x32
}

// CHECK-DAG: %[[A:.*]] = tenon.buffer : !tenon.tensor<f32[1, 32]>
// CHECK-DAG: %[[Y:.*]] = tenon.buffer : !tenon.tensor<f32[32, 32]>
// CHECK: tenon.launch @kernel0(%arg0, %[[A]])
// CHECK: tenon.launch @kernel1(%[[A]], %arg1, %[[Y]])
