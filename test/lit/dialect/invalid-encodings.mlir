// RUN: tenon-opt --split-input-file --verify-diagnostics %s
// A contraction must have operands that hold all that its encoding makes a kernel read.

!f32_4x8 = !tenon.tensor<f32[4, 8]>
!f32_1x1x8x16x1 = !tenon.tensor<f32[1, 1, 8, 16, 1]>
!f32_4x20 = !tenon.tensor<f32[4, 20]>

func.func @main(%a: !f32_4x8, %b: !f32_1x1x8x16x1) {
  // expected-error @+1 {{but must have f32[1, 2, 8, 16, 1]}}
  %y = tenon.contract %a, %b depth [8] encoding <panel = 16>
      : (!f32_4x8, !f32_1x1x8x16x1) -> !f32_4x20
  return
}

// -----

!f32_4x8 = !tenon.tensor<f32[4, 8]>
!f32_8x16 = !tenon.tensor<f32[8, 16]>
!f32_4x16 = !tenon.tensor<f32[4, 16]>

func.func @main(%a: !f32_4x8, %b: !f32_8x16) {
  // expected-error @+1 {{ranks do not fit}}
  %y = tenon.contract %a, %b depth [8] encoding <panel = 16>
      : (!f32_4x8, !f32_8x16) -> !f32_4x16
  return
}

// -----

!f32_4x8 = !tenon.tensor<f32[4, 8]>
!f32_9x16 = !tenon.tensor<f32[9, 16]>
!f32_4x16 = !tenon.tensor<f32[4, 16]>

func.func @main(%a: !f32_4x8, %b: !f32_9x16) {
  // expected-error @+1 {{cannot take [4, 8] to [4, 16] over a depth of [9]}}
  %y = tenon.contract %a, %b depth [9] encoding <>
      : (!f32_4x8, !f32_9x16) -> !f32_4x16
  return
}

// -----

!u8_4x6 = !tenon.tensor<u8[4, 6]>
!i8_1x1x1x16x4 = !tenon.tensor<i8[1, 1, 1, 16, 4]>
!i32_4x16 = !tenon.tensor<i32[4, 16]>

func.func @main(%a: !u8_4x6, %b: !i8_1x1x1x16x4) {
  // expected-error @+1 {{not whole lanes}}
  %y = tenon.contract %a, %b depth [6] encoding <panel = 16, lane_depth = 4>
      : (!u8_4x6, !i8_1x1x1x16x4) -> !i32_4x16
  return
}

// -----

!f64_4x8 = !tenon.tensor<f64[4, 8]>
!f32_8x16 = !tenon.tensor<f32[8, 16]>
!f32_4x16 = !tenon.tensor<f32[4, 16]>

func.func @main(%a: !f64_4x8, %b: !f32_8x16) {
  // expected-error @+1 {{cannot convert f64[4, 8]}}
  %y = tenon.contract %a, %b depth [8] encoding <>
      : (!f64_4x8, !f32_8x16) -> !f32_4x16
  return
}

// -----

!f32_4x8 = !tenon.tensor<f32[4, 8]>
!f32_4x15 = !tenon.tensor<f32[4, 15]>

func.func @main(%a: !f32_4x8, %b: !f32_4x15) {
  // expected-error @+1 {{cannot divide its columns into 2 groups}}
  %y = tenon.contract %a, %b depth [4] encoding <> {groups = 2}
      : (!f32_4x8, !f32_4x15) -> !f32_4x15
  return
}

// -----

!f32_4x32 = !tenon.tensor<f32[4, 32]>
!codes = !tenon.tensor<u8[1, 1, 4, 16, 4]>
!f32_4x16 = !tenon.tensor<f32[4, 16]>

func.func @main(%a: !f32_4x32, %b: !codes) {
  // expected-error @+1 {{has scales just if its encoding has blocks}}
  %y = tenon.contract %a, %b depth [32] encoding <panel = 16, lane_depth = 4, block = 16, bits = 4>
      : (!f32_4x32, !codes) -> !f32_4x16
  return
}

// -----

!lhs = !tenon.tensor<f32[4, 32]>
!codes = !tenon.tensor<u8[1, 1, 4, 16, 4]>
!f32_4x16 = !tenon.tensor<f32[4, 16]>
!scales = !tenon.tensor<f16[1, 1, 16]>

func.func @main(%a: !lhs, %b: !codes, %c: !scales) {
  // expected-error @+1 {{has scales of f16[1, 1, 16], but must have f16[1, 2, 16]}}
  %y = tenon.contract %a, %b scales %c depth [32] encoding <panel = 16, lane_depth = 4, block = 16, bits = 4>
      : (!lhs, !codes, !scales) -> !f32_4x16
  return
}

// -----

!lhs = !tenon.tensor<i8[4, 32]>
!codes = !tenon.tensor<u8[1, 1, 4, 16, 4]>
!f32_4x16 = !tenon.tensor<f32[4, 16]>
!scales = !tenon.tensor<f16[1, 2, 16]>

func.func @main(%a: !lhs, %b: !codes, %c: !scales) {
  // expected-error @+1 {{needs a left-hand side of f32, or one of i8 with its scales and sums}}
  %y = tenon.contract %a, %b scales %c depth [32] encoding <panel = 16, lane_depth = 4, block = 16, bits = 4>
      : (!lhs, !codes, !scales) -> !f32_4x16
  return
}

// -----

!lhs = !tenon.tensor<i8[4, 32]>
!codes = !tenon.tensor<u8[1, 1, 4, 16, 4]>
!f32_4x16 = !tenon.tensor<f32[4, 16]>
!scales = !tenon.tensor<f16[1, 2, 16]>

func.func @main(%a: !lhs, %b: !codes, %c: !scales) {
  // expected-error @+1 {{has scales of rows of f16[1, 2, 16], but must have f32[4, 2]}}
  %y = tenon.contract %a, %b scales %c rows(%c, %c) depth [32] encoding <panel = 16, lane_depth = 4, block = 16, bits = 4>
      : (!lhs, !codes, !scales, !scales, !scales) -> !f32_4x16
  return
}

// -----

!lhs = !tenon.tensor<f32[4, 32]>
!codes = !tenon.tensor<u8[1, 1, 4, 16, 4]>
!f32_4x16 = !tenon.tensor<f32[4, 16]>
!scales = !tenon.tensor<f16[1, 2, 16]>

func.func @main(%a: !lhs, %b: !codes, %c: !scales) {
  // expected-error @+1 {{can have only one of a zero, zero points and a table}}
  %y = tenon.contract %a, %b scales %c zero_points %c depth [32] encoding <panel = 16, lane_depth = 4, block = 16, bits = 4, zero = 8>
      : (!lhs, !codes, !scales, !scales) -> !f32_4x16
  return
}

// -----

!lhs = !tenon.tensor<f32[4, 32]>
!codes = !tenon.tensor<u8[1, 1, 4, 16, 4]>
!f32_4x16 = !tenon.tensor<f32[4, 16]>
!scales = !tenon.tensor<f16[1, 2, 16]>

func.func @main(%a: !lhs, %b: !codes, %c: !scales) {
  // expected-error @+1 {{has a table of f16[1, 2, 16], but must have f32[16]}}
  %y = tenon.contract %a, %b scales %c table %c depth [32] encoding <panel = 16, lane_depth = 4, block = 16, bits = 4>
      : (!lhs, !codes, !scales, !scales) -> !f32_4x16
  return
}

// -----

!lhs = !tenon.tensor<f32[4, 32]>
!codes = !tenon.tensor<u8[1, 1, 4, 16, 4]>
!f32_4x16 = !tenon.tensor<f32[4, 16]>
!scales = !tenon.tensor<f16[1, 2, 16]>

func.func @main(%a: !lhs, %b: !codes, %c: !scales) {
  // expected-error @+1 {{a block needs whole lanes of 4 bytes}}
  %y = tenon.contract %a, %b scales %c depth [32] encoding <panel = 16, lane_depth = 4, block = 4, bits = 4>
      : (!lhs, !codes, !scales) -> !f32_4x16
  return
}

// -----

!u8_4x8 = !tenon.tensor<u8[4, 8]>
!i8_1x1x2x16x4 = !tenon.tensor<i8[1, 1, 2, 16, 4]>
!i8_2x16x4 = !tenon.tensor<i8[2, 16, 4]>
!i32_3 = !tenon.tensor<i32[3]>
!i32_2 = !tenon.tensor<i32[2]>
!i32_4x16 = !tenon.tensor<i32[4, 16]>

func.func @main(%a: !u8_4x8, %b: !i8_1x1x2x16x4, %c: !i8_2x16x4, %d: !i32_3, %e: !i32_2) {
  // expected-error @+1 {{has spilled weights of i8[2, 16, 4], but must have i8[3, 16, 4]}}
  %y = tenon.contract %a, %b spilled (%c, %d, %e) depth [8]
      encoding <panel = 16, lane_depth = 4, run = 1>
      : (!u8_4x8, !i8_1x1x2x16x4, !i8_2x16x4, !i32_3, !i32_2) -> !i32_4x16
  return
}

// -----

!f32_4x8 = !tenon.tensor<f32[4, 8]>
!f32_8x16 = !tenon.tensor<f32[8, 16]>
!f32_4x16 = !tenon.tensor<f32[4, 16]>

func.func @main(%a: !f32_4x8, %b: !f32_8x16) {
  // expected-error @+1 {{needs a schedule of tiles or of workgroups}}
  %y = tenon.contract %a, %b depth [8] encoding <> {schedule = []}
      : (!f32_4x8, !f32_8x16) -> !f32_4x16
  return
}
