// RUN: tenon-opt --split-input-file --verify-diagnostics %s
// What the verifiers of views refuse.

!f32_2x3 = !tenon.tensor<f32[2, 3]>
!f32_5 = !tenon.tensor<f32[5]>

func.func @main(%x: !f32_2x3) {
  // expected-error @+1 {{they hold 6 and 5 elements}}
  %a = tenon.reshape %x : (!f32_2x3) -> !f32_5
  return
}

// -----

!f32_2x3 = !tenon.tensor<f32[2, 3]>

func.func @main(%x: !f32_2x3) {
  // expected-error @+1 {{[0, 0] is not a permutation}}
  %a = tenon.transpose %x [0, 0] : (!f32_2x3) -> !f32_2x3
  return
}

// -----

!f32_2x3 = !tenon.tensor<f32[2, 3]>

func.func @main(%x: !f32_2x3) {
  // expected-error @+1 {{needs 2 starts, steps and extents}}
  %a = tenon.slice %x starts [0] steps [1] : (!f32_2x3) -> !f32_2x3
  return
}

// -----

!f32_2x3 = !tenon.tensor<f32[2, 3]>

func.func @main(%x: !f32_2x3) {
  // expected-error @+1 {{cannot have a step of 0}}
  %a = tenon.slice %x starts [0, 0] steps [1, 0] : (!f32_2x3) -> !f32_2x3
  return
}

// -----

!f32_2x3 = !tenon.tensor<f32[2, 3]>

func.func @main(%x: !f32_2x3) {
  // expected-error @+1 {{reaches outside axis 1}}
  %a = tenon.slice %x starts [0, 1] steps [1, -1] : (!f32_2x3) -> !f32_2x3
  return
}

// -----

!f32_2x3 = !tenon.tensor<f32[2, 3]>
!f32_1x2x3 = !tenon.tensor<f32[1, 2, 3]>

func.func @main(%x: !f32_2x3) {
  // expected-error @+1 {{the ranks differ}}
  %a = tenon.broadcast %x : (!f32_2x3) -> !f32_1x2x3
  return
}

// -----

!f32_2x3 = !tenon.tensor<f32[2, 3]>
!f32_4x3 = !tenon.tensor<f32[4, 3]>

func.func @main(%x: !f32_2x3) {
  // expected-error @+1 {{axis 0 must be 1 or 4}}
  %a = tenon.broadcast %x : (!f32_2x3) -> !f32_4x3
  return
}
