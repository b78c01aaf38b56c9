// RUN: tenon-opt --split-input-file --verify-diagnostics %s
// What the verifier of a call of a C function refuses.

!t = !tenon.tensor<f32[4]>
func.func @main(%x: !t) {
  // expected-error @+1 {{the function "system" needs a C identifier that starts with tenon_op_}}
  %y = tenon.extern "system"(%x) keys [] : (!t) -> !t
  return
}

// -----

!t = !tenon.tensor<f32[4]>
func.func @main(%x: !t) {
  // expected-error @+1 {{the function "tenon_op_f();" needs a C identifier}}
  %y = tenon.extern "tenon_op_f"(%x) keys [] gradient "tenon_op_f();" : (!t) -> !t
  return
}

// -----

!t = !tenon.tensor<f32[4]>
func.func @main(%x: !t) {
  // expected-error @+1 {{it has 2 keys, but only 1 operands}}
  %y = tenon.extern "tenon_op_f"(%x) keys ["a", "b"] : (!t) -> !t
  return
}

// -----

!t = !tenon.tensor<f32[4]>
func.func @main(%x: !t) {
  // expected-error @+1 {{the attribute "*/" needs a name of letters, digits and underscores}}
  %y = tenon.extern "tenon_op_f"(%x) keys ["*/"] : (!t) -> !t
  return
}

// -----

!t = !tenon.tensor<f32[4]>
func.func @main(%x: !t) {
  // expected-error @+1 {{a C function needs an output}}
  tenon.extern "tenon_op_f"(%x) keys [] : (!t) -> ()
  return
}

// -----

!z = !tenon.tensor<complex64[4]>
func.func @main(%z: !z) {
  // expected-error @+1 {{a C function cannot take or give complex64[4]}}
  %y = tenon.extern "tenon_op_f"(%z) keys [] : (!z) -> !tenon.tensor<f32[4]>
  return
}

// -----

func.func @main() {
  // expected-error @+1 {{the limit is 8 axes}}
  %y = tenon.extern "tenon_op_f"() keys [] : () -> !tenon.tensor<f32[1, 1, 1, 1, 1, 1, 1, 1, 1]>
  return
}

// -----

!t = !tenon.tensor<f32[4]>
func.func private @kernel(%x: !t) -> !t {
  // expected-error @+1 {{must be all of its kernel}}
  %y = tenon.extern "tenon_op_f"(%x) keys [] : (!t) -> !t
  %z = tenon.map neg(%y) : (!t) -> !t
  return %z : !t
}
