// RUN: tenon-opt --split-input-file --verify-diagnostics %s
// A launch must name a kernel, and give it a buffer of the right type and size for each slot.

!t = !tenon.tensor<f32[8]>
!i = !tenon.tensor<i32[8]>

func.func @main(%x: !t, %y: !t, %i: !i) {
  // expected-error @+1 {{which is not a kernel}}
  tenon.launch @missing(%x, %y) offsets [0, 0] : !t, !t
  return
}

func.func private @copy(%x: !t) -> !t {
  return %x : !t
}

// -----

!t = !tenon.tensor<f32[8]>
!i = !tenon.tensor<i32[8]>

func.func @main(%x: !t, %y: !t, %i: !i) {
  // expected-error @+1 {{has 1 buffers for 2 slots}}
  tenon.launch @copy(%x) offsets [0] : !t
  return
}

func.func private @copy(%x: !t) -> !t {
  return %x : !t
}

// -----

!t = !tenon.tensor<f32[8]>
!i = !tenon.tensor<i32[8]>

func.func @main(%x: !t, %y: !t, %i: !i) {
  // expected-error @+1 {{gives i32[8] for a slot of f32[8]}}
  tenon.launch @copy(%x, %i) offsets [0, 0] : !t, !i
  return
}

func.func private @copy(%x: !t) -> !t {
  return %x : !t
}

// -----

!t = !tenon.tensor<f32[8]>
!i = !tenon.tensor<i32[8]>

func.func @main(%x: !t, %y: !t, %i: !i) {
  // expected-error @+1 {{which is outside f32[8]}}
  tenon.launch @copy(%x, %y) offsets [0, 1] : !t, !t
  return
}

func.func private @copy(%x: !t) -> !t {
  return %x : !t
}
