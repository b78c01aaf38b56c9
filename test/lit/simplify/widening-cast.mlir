// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// A cast through a wider type is direct.

!i8_4 = !tenon.tensor<i8[4]>
!f32_4 = !tenon.tensor<f32[4]>
!i32_4 = !tenon.tensor<i32[4]>

func.func @main(%x: !i8_4) -> !f32_4 {
  %a = tenon.map cast(%x) : (!i8_4) -> !i32_4
  %b = tenon.map cast(%a) : (!i32_4) -> !f32_4
  return %b : !f32_4
}

// CHECK: = tenon.map cast(%arg0)
