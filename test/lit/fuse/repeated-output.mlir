// RUN: tenon-opt --tenon-fuse %s | FileCheck %s \
// RUN:   --implicit-check-not=tenon.launch --implicit-check-not=tenon.buffer
// Each output has memory of its own, even one that repeats another or an input.

!f32_n = !tenon.tensor<f32[n]>

func.func @main(%x: !f32_n) -> (!f32_n, !f32_n, !f32_n) {
  %y = tenon.map exp(%x) : (!f32_n) -> !f32_n
  return %y, %y, %x : !f32_n, !f32_n, !f32_n
}

// CHECK-COUNT-3: tenon.buffer
// CHECK: tenon.launch @kernel0(%arg0, %[[A:[0-9]+]])
// CHECK: tenon.launch @kernel1(%[[A]], %[[B:[0-9]+]])
// CHECK: tenon.launch @kernel1(%arg0, %[[C:[0-9]+]])
// CHECK: return %[[A]], %[[B]], %[[C]]
