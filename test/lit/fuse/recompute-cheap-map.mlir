// RUN: tenon-opt --tenon-fuse %s | FileCheck %s \
// RUN:   --implicit-check-not=tenon.launch --implicit-check-not=tenon.buffer
// Negating twice costs less than a trip through memory.

!f32_n = !tenon.tensor<f32[n]>
!f32_1 = !tenon.tensor<f32[1]>

func.func @main(%x: !f32_n) -> (!f32_n, !f32_1) {
  %a = tenon.map neg(%x) : (!f32_n) -> !f32_n
  %y = tenon.map sin(%a) : (!f32_n) -> !f32_n
  %z = tenon.reduce add %a axes [0] : (!f32_n) -> !f32_1
  return %y, %z : !f32_n, !f32_1
}

// CHECK-COUNT-2: tenon.buffer
// CHECK: tenon.launch @kernel0(%arg0,
// CHECK: tenon.launch @kernel1(%arg0,
// CHECK-COUNT-2: tenon.map neg
