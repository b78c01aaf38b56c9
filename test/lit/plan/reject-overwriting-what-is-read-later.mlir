// RUN: tenon-opt --tenon-check-memory-plan --verify-diagnostics %s
// The lead is long enough, but the last launch still needs the first buffer.

!t = !tenon.tensor<f32[256]>

func.func @main(%x: !t) -> !t {
  %a = tenon.buffer offset 128 : !t
  // expected-error @below {{may overlap a buffer that is live at the same time}}
  %b = tenon.buffer offset 0 : !t
  %y = tenon.buffer : !t
  tenon.launch @copy(%x, %a) offsets [0, 0] : !t, !t
  tenon.launch @copy(%a, %b) offsets [0, 0] {overlap = #tenon.overlap<argument = 0, lead = 128>} : !t, !t
  tenon.launch @copy(%a, %y) offsets [0, 0] : !t, !t
  return %y : !t
}

func.func private @copy(%x: !t) -> !t {
  return %x : !t
}
