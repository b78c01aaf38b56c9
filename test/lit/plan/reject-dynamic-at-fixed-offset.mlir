// RUN: tenon-opt --tenon-check-memory-plan --verify-diagnostics %s
// No fixed offset is past a buffer of dynamic size.

!f32_n = !tenon.tensor<f32[n]>

func.func @main(%x: !f32_n) -> !f32_n {
  %a = tenon.buffer offset 0 : !f32_n
  // expected-error @below {{may overlap a buffer that is live at the same time}}
  %b = tenon.buffer offset 1073741824 : !f32_n
  %y = tenon.buffer : !f32_n
  tenon.launch @copy(%x, %a) offsets [0, 0] : !f32_n, !f32_n
  tenon.launch @copy(%a, %b) offsets [0, 0] : !f32_n, !f32_n
  tenon.launch @copy(%b, %y) offsets [0, 0] : !f32_n, !f32_n
  return %y : !f32_n
}

func.func private @copy(%x: !f32_n) -> !f32_n {
  return %x : !f32_n
}
