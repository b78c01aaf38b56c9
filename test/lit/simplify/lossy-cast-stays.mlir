// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// A cast that rounds, or that turns wrapping into saturation, stays.

!f32_4 = !tenon.tensor<f32[4]>
!i8_4 = !tenon.tensor<i8[4]>
!u8_4 = !tenon.tensor<u8[4]>
!f16_4 = !tenon.tensor<f16[4]>

func.func @main(%x: !f32_4, %i: !i8_4) -> (!f32_4, !u8_4) {
  %a = tenon.map cast(%x) : (!f32_4) -> !f16_4
  %b = tenon.map cast(%a) : (!f16_4) -> !f32_4
  %c = tenon.map cast(%i) : (!i8_4) -> !f32_4
  %d = tenon.map cast(%c) : (!f32_4) -> !u8_4
  return %b, %d : !f32_4, !u8_4
}

// CHECK: = tenon.map cast
// CHECK: = tenon.map cast
// CHECK: = tenon.map cast
// CHECK: = tenon.map cast
