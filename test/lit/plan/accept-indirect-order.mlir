// RUN: tenon-opt --tenon-check-memory-plan --verify-diagnostics %s
// A buffer is above whatever those below it are above.

!f32_n = !tenon.tensor<f32[n]>

func.func @main(%x: !f32_n) -> !f32_n {
  %a = tenon.buffer offset 0 : !f32_n
  %b = tenon.buffer offset 0 above(%a : !f32_n) : !f32_n
  %c = tenon.buffer offset 0 above(%b : !f32_n) : !f32_n
  %y = tenon.buffer : !f32_n
  tenon.launch @copy(%x, %a) offsets [0, 0] : !f32_n, !f32_n
  tenon.launch @copy(%a, %b) offsets [0, 0] : !f32_n, !f32_n
  tenon.launch @copy(%b, %c) offsets [0, 0] : !f32_n, !f32_n
  tenon.launch @copy(%c, %y) offsets [0, 0] : !f32_n, !f32_n
  tenon.launch @copy(%a, %y) offsets [0, 0] : !f32_n, !f32_n
  return %y : !f32_n
}

func.func private @copy(%x: !f32_n) -> !f32_n {
  return %x : !f32_n
}
