// RUN: tenon-opt --split-input-file --verify-diagnostics %s
// What the verifiers of matmul and conv refuse.

!bool_2x2 = !tenon.tensor<bool[2, 2]>

func.func @main(%x: !bool_2x2) {
  // expected-error @+1 {{they need one numeric type}}
  %a = tenon.matmul %x, %x : (!bool_2x2, !bool_2x2) -> !bool_2x2
  return
}

// -----

!f32_2x3 = !tenon.tensor<f32[2, 3]>

func.func @main(%x: !f32_2x3) {
  // expected-error @+1 {{cannot multiply [2, 3] by [2, 3]}}
  %a = tenon.matmul %x, %x : (!f32_2x3, !f32_2x3) -> !f32_2x3
  return
}

// -----

!f32_2x3 = !tenon.tensor<f32[2, 3]>

func.func @main(%x: !f32_2x3, %w: !f32_2x3) {
  // expected-error @+1 {{they need one rank of 3 or more}}
  %a = tenon.conv %x, %w strides [1] dilations [1] groups 1 : (!f32_2x3, !f32_2x3) -> !f32_2x3
  return
}

// -----

!f32_1x4x4 = !tenon.tensor<f32[1, 4, 4]>
!f32_1x2x3 = !tenon.tensor<f32[1, 2, 3]>

func.func @main(%x: !f32_1x4x4, %w: !f32_1x2x3) {
  // expected-error @+1 {{3 filters cannot be divided into 2 groups}}
  %a = tenon.conv %x, %w strides [1] dilations [1] groups 2 : (!f32_1x4x4, !f32_1x2x3) -> !f32_1x2x3
  return
}

// -----

!f32_1x4x4 = !tenon.tensor<f32[1, 4, 4]>
!f32_1x2x3 = !tenon.tensor<f32[1, 2, 3]>

func.func @main(%x: !f32_1x4x4, %w: !f32_1x2x3) {
  // expected-error @+1 {{the input has 4 channels but the filter takes 2}}
  %a = tenon.conv %x, %w strides [1] dilations [1] groups 1 : (!f32_1x4x4, !f32_1x2x3) -> !f32_1x2x3
  return
}

// -----

func.func @main(%x: !tenon.tensor<f32[4, 8]>, %w: !tenon.tensor<f32[8, 2]>) {
  // expected-error @below {{can stream only one static matrix in plain panels}}
  %y = tenon.contract %x, %w depth [8] encoding <> {stream = #tenon.stream<padding = []>}
      : (!tenon.tensor<f32[4, 8]>, !tenon.tensor<f32[8, 2]>) -> !tenon.tensor<f32[4, 2]>
  return
}
