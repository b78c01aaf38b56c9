// RUN: tenon-opt --tenon-fuse %s | FileCheck %s \
// RUN:   --implicit-check-not=tenon.launch --implicit-check-not=tenon.buffer
// Results that sweep over the same values are stored by one kernel.

!f32_n = !tenon.tensor<f32[n]>

func.func @main(%x: !f32_n) -> (!f32_n, !f32_n) {
  %a = tenon.map exp(%x) : (!f32_n) -> !f32_n
  %y = tenon.map sin(%a) : (!f32_n) -> !f32_n
  %z = tenon.map cos(%a) : (!f32_n) -> !f32_n
  return %y, %z : !f32_n, !f32_n
}

// CHECK-COUNT-2: tenon.buffer
// CHECK: tenon.launch @kernel0(%arg0, %{{[0-9]+}}, %{{[0-9]+}})
