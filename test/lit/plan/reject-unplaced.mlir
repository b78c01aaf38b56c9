// RUN: tenon-opt --tenon-check-memory-plan --verify-diagnostics %s
// Every buffer but an output needs an offset.

!f32_16 = !tenon.tensor<f32[16]>

func.func @main(%x: !f32_16) -> !f32_16 {
  // expected-error @below {{has no aligned offset}}
  %a = tenon.buffer : !f32_16
  %y = tenon.buffer : !f32_16
  tenon.launch @copy(%x, %a) offsets [0, 0] : !f32_16, !f32_16
  tenon.launch @copy(%a, %y) offsets [0, 0] : !f32_16, !f32_16
  return %y : !f32_16
}

func.func private @copy(%x: !f32_16) -> !f32_16 {
  return %x : !f32_16
}
