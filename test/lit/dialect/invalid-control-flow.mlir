// RUN: tenon-opt --split-input-file --verify-diagnostics %s
// What the verifiers of if and loop refuse.

!f = !tenon.tensor<f32[2]>

func.func @main(%x: !f) {
  // expected-error @+1 {{needs a scalar bool, not f32[2]}}
  %r = tenon.if %x : (!f) -> !f {
    tenon.yield %x : !f
  } else {
    tenon.yield %x : !f
  }
  return
}

// -----

!f = !tenon.tensor<f32[2]>
!b = !tenon.tensor<bool[]>

func.func @main(%x: !f, %flag: !b) {
  // expected-error @+1 {{does not yield the types of its results}}
  %r = tenon.if %flag : (!b) -> !f {
    tenon.yield %x : !f
  } else {
    tenon.yield
  }
  return
}

// -----

!f = !tenon.tensor<f32[2]>

func.func @main(%x: !f) {
  // expected-error @+1 {{needs one count}}
  %r = tenon.loop "t" count [1, 2] (%x) : (!f) -> !f {
  ^bb0(%state: !f):
    tenon.yield %state : !f
  }
  return
}

// -----

!f = !tenon.tensor<f32[2]>

func.func @main(%x: !f) {
  // expected-error @+1 {{must take and yield values of the initial values' types}}
  %r = tenon.loop "t" count [2] (%x) : (!f) -> !f {
  ^bb0(%state: !f):
    tenon.yield
  }
  return
}

// -----

!f = !tenon.tensor<f32[2]>

func.func @main(%x: !f) {
  // expected-error @+1 {{and then its items stacked}}
  %r = tenon.loop "t" count [2] () : () -> !f {
    tenon.yield %x : !f
  }
  return
}
