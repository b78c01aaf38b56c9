// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// Rounding twice is rounding once.

!f32_4 = !tenon.tensor<f32[4]>

func.func @main(%x: !f32_4) -> !f32_4 {
  %a = tenon.map floor(%x) : (!f32_4) -> !f32_4
  %b = tenon.map floor(%a) : (!f32_4) -> !f32_4
  return %b : !f32_4
}

// CHECK: = tenon.map floor(%arg0)
