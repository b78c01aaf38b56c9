// RUN: tenon-opt --tenon-plan-memory --tenon-check-memory-plan %s | FileCheck %s
// In a chain, the third buffer takes the place of the first. Offsets are multiples of 64.

!f32_17 = !tenon.tensor<f32[17]>

func.func @main(%x: !f32_17) -> !f32_17 {
  %a = tenon.buffer : !f32_17
  %b = tenon.buffer : !f32_17
  %c = tenon.buffer : !f32_17
  %y = tenon.buffer : !f32_17
  tenon.launch @copy(%x, %a) offsets [0, 0] : !f32_17, !f32_17
  tenon.launch @copy(%a, %b) offsets [0, 0] : !f32_17, !f32_17
  tenon.launch @copy(%b, %c) offsets [0, 0] : !f32_17, !f32_17
  tenon.launch @copy(%c, %y) offsets [0, 0] : !f32_17, !f32_17
  return %y : !f32_17
}

func.func private @copy(%x: !f32_17) -> !f32_17 {
  return %x : !f32_17
}

// CHECK-DAG: %[[A:.*]] = tenon.buffer offset [[#FIRST:]] :
// CHECK-DAG: %[[C:.*]] = tenon.buffer offset [[#FIRST]] :
// CHECK-DAG: tenon.buffer offset [[#128-FIRST]] :
