// RUN: tenon-opt --split-input-file --verify-diagnostics %s
// What the verifiers of if, loop and size refuse.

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

// -----

!f = !tenon.tensor<f32[2]>

func.func @main(%x: !f) {
  // expected-error @+1 {{must carry a scalar bool first}}
  %r = tenon.loop "t" count [] while (%x) : (!f) -> !f {
  ^bb0(%state: !f):
    tenon.yield %state : !f
  }
  return
}

// -----

!flag = !tenon.tensor<bool[]>

func.func @main(%x: !flag) {
  // expected-error @+1 {{needs a count to stack items}}
  %r:2 = tenon.loop "t" count [] while (%x) : (!flag) -> (!flag, !tenon.tensor<bool[1]>) {
  ^bb0(%state: !flag):
    tenon.yield %state, %state : !flag, !flag
  }
  return
}

// -----

func.func @main(%x: !tenon.tensor<i32[]>) {
  // expected-error @+1 {{needs a scalar i64, not i32[]}}
  tenon.size "n" = %x limit [4] : !tenon.tensor<i32[]>
  return
}
