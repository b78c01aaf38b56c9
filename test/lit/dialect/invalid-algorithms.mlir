// RUN: tenon-opt --split-input-file --verify-diagnostics %s
// What the verifiers of sort, scan and suppress refuse.

func.func @main(%x: !tenon.tensor<f32[2, 4]>) {
  // expected-error @+1 {{cannot pick 5 of 4 elements}}
  %y = tenon.sort %x : (!tenon.tensor<f32[2, 4]>) -> !tenon.tensor<i32[2, 5]>
  return
}

// -----

func.func @main(%x: !tenon.tensor<f32[2, 4]>) {
  // expected-error @+1 {{gives i32[2, 3], not i64[2, 3]}}
  %y = tenon.sort largest %x : (!tenon.tensor<f32[2, 4]>) -> !tenon.tensor<i64[2, 3]>
  return
}

// -----

func.func @main(%x: !tenon.tensor<f32[]>) {
  // expected-error @+1 {{cannot order f32[]; it needs an axis}}
  %y = tenon.sort %x : (!tenon.tensor<f32[]>) -> !tenon.tensor<i32[]>
  return
}

// -----

!z = !tenon.tensor<complex64[4]>
func.func @main(%x: !z) {
  // expected-error @+1 {{a scan of complex numbers can only add}}
  %y = tenon.scan mul %x axis 0 : (!z) -> !z
  return
}

// -----

!boxes = !tenon.tensor<f32[1, 9, 4]>
!scores = !tenon.tensor<f32[1, 2, 8]>
func.func @main(%b: !boxes, %s: !scores, %o: !tenon.tensor<f32[]>, %l: !tenon.tensor<i64[]>) {
  // expected-error @+1 {{needs boxes of f32[batch, count, 4] and scores of f32[batch, classes, count]}}
  %y = tenon.suppress %b, %s overlap %o limit %l
      : (!boxes, !scores, !tenon.tensor<f32[]>, !tenon.tensor<i64[]>) -> !tenon.tensor<i32[1, 2, 3]>
  return
}

// -----

!boxes = !tenon.tensor<f32[1, 8, 4]>
!scores = !tenon.tensor<f32[1, 2, 8]>
!number = !tenon.tensor<f32[]>
func.func @main(%b: !boxes, %s: !scores, %o: !number) {
  // expected-error @+1 {{needs a scalar i64, not f32[]}}
  %y = tenon.suppress %b, %s overlap %o limit %o
      : (!boxes, !scores, !number, !number) -> !tenon.tensor<i32[1, 2, 3]>
  return
}

// -----

!t = !tenon.tensor<f32[4]>
func.func private @kernel(%x: !t) -> !t {
  %n = tenon.map neg(%x) : (!t) -> !t
  // expected-error @+1 {{must be all of its kernel}}
  %y = tenon.scan add %n axis 0 : (!t) -> !t
  return %y : !t
}

// -----

!keys = !tenon.tensor<f32[4]>
!order = !tenon.tensor<i32[4]>
func.func @main(%x: !keys) {
  %y = tenon.buffer : !order
  %s = tenon.buffer : !tenon.tensor<u8[64]>
  // expected-error @+1 {{bytes of scratch}}
  tenon.launch @kernel(%x, %y) scratch(%s : !tenon.tensor<u8[64]>) offsets [0, 0] : !keys, !order
  return
}
func.func private @kernel(%x: !keys) -> !order {
  %y = tenon.sort %x : (!keys) -> !order
  return %y : !order
}
