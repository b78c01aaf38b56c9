// RUN: tenon-opt --tenon-plan-memory --tenon-check-memory-plan %s | FileCheck %s
// What one iteration reads first must survive the rest of it, for the next.

!f32_16 = !tenon.tensor<f32[16]>

func.func @main(%x: !f32_16) -> !f32_16 {
  %a = tenon.buffer : !f32_16
  %b = tenon.buffer : !f32_16
  %y = tenon.buffer : !f32_16
  tenon.launch @copy(%x, %a) offsets [0, 0] : !f32_16, !f32_16
  tenon.loop "t" count [3] () : () -> () {
    tenon.launch @copy(%a, %y) offsets [0, 0] : !f32_16, !f32_16
    tenon.launch @copy(%y, %b) offsets [0, 0] : !f32_16, !f32_16
    tenon.launch @copy(%b, %y) offsets [0, 0] : !f32_16, !f32_16
    tenon.yield
  }
  return %y : !f32_16
}

func.func private @copy(%x: !f32_16) -> !f32_16 {
  return %x : !f32_16
}

// CHECK: tenon.buffer offset 0 :
// CHECK: tenon.buffer offset 64 :
