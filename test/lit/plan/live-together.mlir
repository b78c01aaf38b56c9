// RUN: tenon-opt --tenon-plan-memory --tenon-check-memory-plan %s | FileCheck %s
// A buffer that is read again later keeps its place meanwhile.

!f32_16 = !tenon.tensor<f32[16]>

func.func @main(%x: !f32_16) -> !f32_16 {
  %a = tenon.buffer : !f32_16
  %b = tenon.buffer : !f32_16
  %c = tenon.buffer : !f32_16
  %y = tenon.buffer : !f32_16
  tenon.launch @copy(%x, %a) offsets [0, 0] : !f32_16, !f32_16
  tenon.launch @copy(%a, %b) offsets [0, 0] : !f32_16, !f32_16
  tenon.launch @copy(%b, %c) offsets [0, 0] : !f32_16, !f32_16
  tenon.launch @copy(%c, %y) offsets [0, 0] : !f32_16, !f32_16
  tenon.launch @copy(%a, %y) offsets [0, 0] : !f32_16, !f32_16
  return %y : !f32_16
}

func.func private @copy(%x: !f32_16) -> !f32_16 {
  return %x : !f32_16
}

// CHECK: tenon.buffer offset 0 :
// CHECK: tenon.buffer offset 64 :
// CHECK: tenon.buffer offset 128 :
