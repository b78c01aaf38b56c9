// RUN: tenon-opt --tenon-fuse %s | FileCheck %s \
// RUN:   --implicit-check-not=tenon.launch --implicit-check-not=tenon.buffer
// What a loop takes from outside is computed there, once.

!f32_8 = !tenon.tensor<f32[8]>

func.func @main(%x: !f32_8) -> !f32_8 {
  %a = tenon.map neg(%x) : (!f32_8) -> !f32_8
  %y = tenon.loop "t" count [5] (%x) : (!f32_8) -> !f32_8 {
  ^bb0(%state: !f32_8):
    %next = tenon.map mul(%state, %a) : (!f32_8, !f32_8) -> !f32_8
    tenon.yield %next : !f32_8
  }
  return %y : !f32_8
}

// CHECK-COUNT-3: tenon.buffer
// CHECK: tenon.launch @kernel0(%arg0, %[[A:[0-9]+]])
// CHECK: tenon.launch @[[COPY:kernel[0-9]]](%arg0, %[[Y:[0-9]+]])
// CHECK: tenon.loop
// CHECK: tenon.launch @kernel{{[0-9]}}(%[[Y]], %[[A]], %[[NEXT:[0-9]+]])
// CHECK: tenon.launch @[[COPY]](%[[NEXT]], %[[Y]])
// CHECK: return %[[Y]]
