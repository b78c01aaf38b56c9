// RUN: tenon-opt --split-input-file --verify-diagnostics %s
// What the verifier of attention refuses.

!f32_3x5x8 = !tenon.tensor<f32[3, 5, 8]>
!f32_2x7x8 = !tenon.tensor<f32[2, 7, 8]>

func.func @main(%a: !f32_3x5x8, %b: !f32_2x7x8, %c: !f32_2x7x8) {
  // expected-error @+1 {{the 3 query heads must be a static multiple of the 2 key heads}}
  %y = tenon.attention %a, %b, %c changes []
      : (!f32_3x5x8, !f32_2x7x8, !f32_2x7x8) -> !f32_3x5x8
  return
}

// -----

!f32_4x5x8 = !tenon.tensor<f32[4, 5, 8]>
!f32_2x7x8 = !tenon.tensor<f32[2, 7, 8]>
!f32_2x6x8 = !tenon.tensor<f32[2, 6, 8]>

func.func @main(%a: !f32_4x5x8, %b: !f32_2x7x8, %c: !f32_2x6x8) {
  // expected-error @+1 {{does not fit keys of [2, 7, 8] and values of [2, 6, 8]}}
  %y = tenon.attention %a, %b, %c changes []
      : (!f32_4x5x8, !f32_2x7x8, !f32_2x6x8) -> !f32_4x5x8
  return
}

// -----

!f32_4x5x8 = !tenon.tensor<f32[4, 5, 8]>
!f32_2x7x8 = !tenon.tensor<f32[2, 7, 8]>
!f16_2x7x8 = !tenon.tensor<f16[2, 7, 8]>

func.func @main(%a: !f32_4x5x8, %b: !f32_2x7x8, %c: !f16_2x7x8) {
  // expected-error @+1 {{must have one float type}}
  %y = tenon.attention %a, %b, %c changes []
      : (!f32_4x5x8, !f32_2x7x8, !f16_2x7x8) -> !f32_4x5x8
  return
}

// -----

!f32_4x5x8 = !tenon.tensor<f32[4, 5, 8]>
!f32_2x7x8 = !tenon.tensor<f32[2, 7, 8]>

func.func @main(%a: !f32_4x5x8, %b: !f32_2x7x8, %c: !f32_2x7x8) {
  // expected-error @+1 {{add cannot take the scores at 0 and 0 other operands}}
  %y = tenon.attention %a, %b, %c changes [add 0]
      : (!f32_4x5x8, !f32_2x7x8, !f32_2x7x8) -> !f32_4x5x8
  return
}

// -----

!f32_4x5x8 = !tenon.tensor<f32[4, 5, 8]>
!f32_2x7x8 = !tenon.tensor<f32[2, 7, 8]>
!f32_5x7 = !tenon.tensor<f32[5, 7]>

func.func @main(%a: !f32_4x5x8, %b: !f32_2x7x8, %c: !f32_2x7x8, %d: !f32_5x7) {
  // expected-error @+1 {{add takes f32[5, 7], but the scores are f32[4, 5, 7]}}
  %y = tenon.attention %a, %b, %c with %d changes [add 0]
      : (!f32_4x5x8, !f32_2x7x8, !f32_2x7x8, !f32_5x7) -> !f32_4x5x8
  return
}
