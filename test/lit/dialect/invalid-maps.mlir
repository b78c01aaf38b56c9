// RUN: tenon-opt --split-input-file --verify-diagnostics %s
// What the verifier of tenon.map refuses.

!f32_2x3 = !tenon.tensor<f32[2, 3]>

func.func @main(%x: !f32_2x3) {
  // expected-error @+1 {{add takes 2 operands, not 1}}
  %a = tenon.map add(%x) : (!f32_2x3) -> !f32_2x3
  return
}

// -----

!f32_2x3 = !tenon.tensor<f32[2, 3]>
!f32_3 = !tenon.tensor<f32[3]>

func.func @main(%x: !f32_2x3, %y: !f32_3) {
  // expected-error @+1 {{input 0 of add is f32[3] but must be f32[2, 3]}}
  %a = tenon.map add(%y, %x) : (!f32_3, !f32_2x3) -> !f32_2x3
  return
}

// -----

!f32_2x3 = !tenon.tensor<f32[2, 3]>

func.func @main(%x: !f32_2x3) {
  // expected-error @+1 {{input 0 of select is f32[2, 3] but must be bool[2, 3]}}
  %a = tenon.map select(%x, %x, %x) : (!f32_2x3, !f32_2x3, !f32_2x3) -> !f32_2x3
  return
}

// -----

!f32_2x3 = !tenon.tensor<f32[2, 3]>

func.func @main(%x: !f32_2x3) {
  // expected-error @+1 {{xor is not defined on f32}}
  %a = tenon.map xor(%x, %x) : (!f32_2x3, !f32_2x3) -> !f32_2x3
  return
}

// -----

!f32_2x3 = !tenon.tensor<f32[2, 3]>

func.func @main(%x: !f32_2x3) {
  // expected-error @+1 {{gives bool[2, 3], not f32[2, 3]}}
  %a = tenon.map lt(%x, %x) : (!f32_2x3, !f32_2x3) -> !f32_2x3
  return
}
