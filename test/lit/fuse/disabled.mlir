// RUN: tenon-opt --tenon-fuse=enabled=false %s | FileCheck %s \
// RUN:   --implicit-check-not=tenon.launch --implicit-check-not=tenon.buffer
// Without fusion, each map is stored.

!f32_n = !tenon.tensor<f32[n]>

func.func @main(%x: !f32_n) -> !f32_n {
  %a = tenon.map exp(%x) : (!f32_n) -> !f32_n
  %y = tenon.map add(%a, %x) : (!f32_n, !f32_n) -> !f32_n
  return %y : !f32_n
}

// CHECK-COUNT-2: tenon.buffer
// CHECK: tenon.launch @kernel0(%arg0, %[[A:[0-9]+]])
// CHECK: tenon.launch @kernel1(%[[A]], %arg0, %{{[0-9]+}})
