// RUN: tenon-opt --tenon-plan-memory --tenon-check-memory-plan %s | FileCheck %s
// An output is the caller's memory.

!f32_16 = !tenon.tensor<f32[16]>

func.func @main(%x: !f32_16) -> !f32_16 {
  %a = tenon.buffer : !f32_16
  %y = tenon.buffer : !f32_16
  tenon.launch @copy(%x, %a) offsets [0, 0] : !f32_16, !f32_16
  tenon.launch @copy(%a, %y) offsets [0, 0] : !f32_16, !f32_16
  return %y : !f32_16
}

func.func private @copy(%x: !f32_16) -> !f32_16 {
  return %x : !f32_16
}

// CHECK: tenon.buffer offset 0 :
// CHECK: %[[Y:.*]] = tenon.buffer :
// CHECK: return %[[Y]]
