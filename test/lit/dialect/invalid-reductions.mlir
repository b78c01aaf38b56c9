// RUN: tenon-opt --split-input-file --verify-diagnostics %s
// What the verifiers of reduce, pool, softmax and normalize refuse.

!f32_2x3 = !tenon.tensor<f32[2, 3]>

func.func @main(%x: !f32_2x3) {
  // expected-error @+1 {{cannot reduce with sub}}
  %a = tenon.reduce sub %x axes [0] : (!f32_2x3) -> !f32_2x3
  return
}

// -----

!complex64_2 = !tenon.tensor<complex64[2]>

func.func @main(%x: !complex64_2) {
  // expected-error @+1 {{max is not defined on complex64}}
  %a = tenon.reduce max %x axes [0] : (!complex64_2) -> !complex64_2
  return
}

// -----

!f32_2x3 = !tenon.tensor<f32[2, 3]>

func.func @main(%x: !f32_2x3) {
  // expected-error @+1 {{must ascend without repeats}}
  %a = tenon.reduce add %x axes [1, 0] : (!f32_2x3) -> !f32_2x3
  return
}

// -----

!f32_2x3 = !tenon.tensor<f32[2, 3]>

func.func @main(%x: !f32_2x3) {
  // expected-error @+1 {{each need 2 positive values}}
  %a = tenon.pool max %x window [1, 1] strides [0, 1] dilations [1, 1] : (!f32_2x3) -> !f32_2x3
  return
}

// -----

!f32_2x3 = !tenon.tensor<f32[2, 3]>

func.func @main(%x: !f32_2x3) {
  // expected-error @+1 {{needs 2 positive extents}}
  %a = tenon.pool max %x window [0, 1] strides [1, 1] dilations [1, 1] : (!f32_2x3) -> !f32_2x3
  return
}

// -----

!f32_2x3 = !tenon.tensor<f32[2, 3]>

func.func @main(%x: !f32_2x3) {
  // expected-error @+1 {{does not fit in [2, 3]}}
  %a = tenon.pool max %x window [5, 1] strides [1, 1] dilations [1, 1] : (!f32_2x3) -> !f32_2x3
  return
}

// -----

!i32_2 = !tenon.tensor<i32[2]>

func.func @main(%x: !i32_2) {
  // expected-error @+1 {{must have a float type}}
  %a = tenon.softmax %x axis 0 : (!i32_2) -> !i32_2
  return
}

// -----

!f32_2x3 = !tenon.tensor<f32[2, 3]>

func.func @main(%x: !f32_2x3) {
  // expected-error @+1 {{axis 2 does not exist}}
  %a = tenon.normalize %x axes [2] epsilon 0.5 : (!f32_2x3) -> !f32_2x3
  return
}
