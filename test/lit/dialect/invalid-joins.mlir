// RUN: tenon-opt --split-input-file --verify-diagnostics %s
// What the verifiers of concat, pad and gather refuse.

!f32_0 = !tenon.tensor<f32[0]>

func.func @main() {
  // expected-error @+1 {{at least one input}}
  %a = tenon.concat axis 0 : () -> !f32_0
  return
}

// -----

!f32_2x3 = !tenon.tensor<f32[2, 3]>

func.func @main(%x: !f32_2x3) {
  // expected-error @+1 {{axis 2 does not exist}}
  %a = tenon.concat %x, %x axis 2 : (!f32_2x3, !f32_2x3) -> !f32_2x3
  return
}

// -----

!f32_2x3 = !tenon.tensor<f32[2, 3]>
!f32_2x4 = !tenon.tensor<f32[2, 4]>

func.func @main(%x: !f32_2x3, %y: !f32_2x4) {
  // expected-error @+1 {{they may differ only on axis 0}}
  %a = tenon.concat %x, %y axis 0 : (!f32_2x3, !f32_2x4) -> !f32_2x4
  return
}

// -----

!f32_2x3 = !tenon.tensor<f32[2, 3]>

func.func @main(%x: !f32_2x3) {
  // expected-error @+1 {{must be a scalar f32}}
  %a = tenon.pad %x, %x low [0, 0] high [0, 0] : (!f32_2x3, !f32_2x3) -> !f32_2x3
  return
}

// -----

!f32_2x3 = !tenon.tensor<f32[2, 3]>
!f32 = !tenon.tensor<f32[]>

func.func @main(%x: !f32_2x3, %fill: !f32) {
  // expected-error @+1 {{needs 2 low and high amounts}}
  %a = tenon.pad %x, %fill low [0] high [0] : (!f32_2x3, !f32) -> !f32
  return
}

// -----

!f32_2x3 = !tenon.tensor<f32[2, 3]>
!f32 = !tenon.tensor<f32[]>

func.func @main(%x: !f32_2x3, %fill: !f32) {
  // expected-error @+1 {{must not be negative}}
  %a = tenon.pad %x, %fill low [0, -1] high [0, 1] : (!f32_2x3, !f32) -> !f32
  return
}

// -----

!f32_2x3 = !tenon.tensor<f32[2, 3]>
!i64_4 = !tenon.tensor<i64[4]>

func.func @main(%x: !f32_2x3, %i: !i64_4) {
  // expected-error @+1 {{need an entry for each axis}}
  %a = tenon.gather %x[%i] axes [-1] : (!f32_2x3, !i64_4) -> !i64_4
  return
}

// -----

!f32_2x3 = !tenon.tensor<f32[2, 3]>

func.func @main(%x: !f32_2x3) {
  // expected-error @+1 {{must be integers}}
  %a = tenon.gather %x[%x] axes [0, -1] : (!f32_2x3, !f32_2x3) -> !f32_2x3
  return
}

// -----

!f32_2x3 = !tenon.tensor<f32[2, 3]>
!i64_4 = !tenon.tensor<i64[4]>

func.func @main(%x: !f32_2x3, %i: !i64_4) {
  // expected-error @+1 {{is longer than axis 0 of the data}}
  %a = tenon.gather %x[%i] axes [0, -1] : (!f32_2x3, !i64_4) -> !i64_4
  return
}
