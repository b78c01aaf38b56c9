// RUN: tenon-opt --split-input-file --verify-diagnostics %s
// What the parser, and the verifiers of ops without operands, refuse.

!i64_3 = !tenon.tensor<i64[3]>

func.func @main() {
  // expected-error @+1 {{has 2 values for i64[3]}}
  %a = tenon.dims [1, 2] : !i64_3
  return
}

// -----

!i32_1 = !tenon.tensor<i32[1]>

func.func @main() {
  // expected-error @+1 {{gives i64[1], not i32[1]}}
  %a = tenon.dims [1] : !i32_1
  return
}

// -----

!i64_3 = !tenon.tensor<i64[3]>

func.func @main() {
  // expected-error @+1 {{axis 1 does not exist in i64[3]}}
  %a = tenon.iota 1 : !i64_3
  return
}

// -----

func.func @main() {
  // expected-error @+1 {{has a negative extent}}
  %a = tenon.iota 0 : !tenon.tensor<i64[-3]>
  return
}

// -----

!i64_72057594037927936 = !tenon.tensor<i64[72057594037927936]>

func.func @main() {
  // expected-error @+1 {{is too large to address}}
  %a = tenon.iota 0 : !i64_72057594037927936
  return
}

// -----

!i64_1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1 = !tenon.tensor<i64[1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1]>

func.func @main() {
  // expected-error @+1 {{has rank 17; the limit is 16}}
  %a = tenon.iota 0 : !i64_1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1
  return
}

// -----

func.func @main() {
  // expected-error @+1 {{can show at most 4 values}}
  tenon.require [1] "text" [1, 2, 3, 4, 5]
  return
}

// -----

// expected-error @+1 {{unknown element type 'float'}}
func.func private @main(!tenon.tensor<float[2]>)

// -----

func.func @main() {
  // expected-error @+1 {{has a value that does not hold f32[3]}}
  %a = tenon.constant dense<1.0> : tensor<2xf32> -> !tenon.tensor<f32[3]>
  return
}

// -----

func.func @main() {
  // expected-error @+1 {{needs a dense or dense_resource value}}
  %a = tenon.constant sparse<[[0]], [1.0]> : tensor<2xf32> -> !tenon.tensor<f32[2]>
  return
}
