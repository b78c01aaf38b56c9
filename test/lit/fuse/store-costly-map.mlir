// RUN: tenon-opt --tenon-fuse %s | FileCheck %s \
// RUN:   --implicit-check-not=tenon.launch --implicit-check-not=tenon.buffer
// An exponential that two kernels need is computed once.

!f32_n = !tenon.tensor<f32[n]>
!f32_1 = !tenon.tensor<f32[1]>

func.func @main(%x: !f32_n) -> (!f32_n, !f32_1) {
  %a = tenon.map exp(%x) : (!f32_n) -> !f32_n
  %y = tenon.map sin(%a) : (!f32_n) -> !f32_n
  %z = tenon.reduce add %a axes [0] : (!f32_n) -> !f32_1
  return %y, %z : !f32_n, !f32_1
}

// CHECK-COUNT-3: tenon.buffer
// CHECK: tenon.launch @kernel0(%arg0, %[[A:[0-9]+]], %{{[0-9]+}})
// CHECK: tenon.launch @kernel1(%[[A]],
