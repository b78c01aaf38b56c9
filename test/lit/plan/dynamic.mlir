// RUN: tenon-opt --tenon-plan-memory --tenon-check-memory-plan %s | FileCheck %s
// Buffers of dynamic size get an order, and only where they are live together.

!f32_n = !tenon.tensor<f32[n]>

func.func @main(%x: !f32_n) -> !f32_n {
  %a = tenon.buffer : !f32_n
  %b = tenon.buffer : !f32_n
  %c = tenon.buffer : !f32_n
  %y = tenon.buffer : !f32_n
  tenon.launch @copy(%x, %a) offsets [0, 0] : !f32_n, !f32_n
  tenon.launch @copy(%a, %b) offsets [0, 0] : !f32_n, !f32_n
  tenon.launch @copy(%b, %y) offsets [0, 0] : !f32_n, !f32_n
  tenon.launch @copy(%y, %c) offsets [0, 0] : !f32_n, !f32_n
  tenon.launch @copy(%c, %y) offsets [0, 0] : !f32_n, !f32_n
  return %y : !f32_n
}

func.func private @copy(%x: !f32_n) -> !f32_n {
  return %x : !f32_n
}

// CHECK-COUNT-2: tenon.buffer offset 0 :
// CHECK-NEXT: tenon.buffer offset 0 above(%{{[01]}} : !tenon.tensor<f32[n]>)
