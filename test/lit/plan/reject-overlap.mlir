// RUN: tenon-opt --tenon-check-memory-plan --verify-diagnostics %s
// The second buffer starts four bytes before the first one ends.

!f32_17 = !tenon.tensor<f32[17]>

func.func @main(%x: !f32_17) -> !f32_17 {
  %a = tenon.buffer offset 0 : !f32_17
  // expected-error @below {{may overlap a buffer that is live at the same time}}
  %b = tenon.buffer offset 64 : !f32_17
  %y = tenon.buffer : !f32_17
  tenon.launch @copy(%x, %a) offsets [0, 0] : !f32_17, !f32_17
  tenon.launch @copy(%a, %b) offsets [0, 0] : !f32_17, !f32_17
  tenon.launch @copy(%b, %y) offsets [0, 0] : !f32_17, !f32_17
  return %y : !f32_17
}

func.func private @copy(%x: !f32_17) -> !f32_17 {
  return %x : !f32_17
}
