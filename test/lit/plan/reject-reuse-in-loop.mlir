// RUN: tenon-opt --tenon-check-memory-plan --verify-diagnostics %s
// The second iteration would read what the first one overwrote.

!f32_16 = !tenon.tensor<f32[16]>

func.func @main(%x: !f32_16) -> !f32_16 {
  %a = tenon.buffer offset 0 : !f32_16
  // expected-error @below {{may overlap a buffer that is live at the same time}}
  %b = tenon.buffer offset 0 : !f32_16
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
