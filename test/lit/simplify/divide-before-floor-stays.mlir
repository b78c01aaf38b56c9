// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// A quotient that is then rounded must be the exact one.

!f32 = !tenon.tensor<f32[]>

func.func @main(%x: !f32) -> !f32 {
  %d = tenon.constant dense<49.0> : tensor<f32> -> !f32
  %a = tenon.map div(%x, %d) : (!f32, !f32) -> !f32
  %b = tenon.map floor(%a) : (!f32) -> !f32
  return %b : !f32
}

// CHECK: = tenon.constant
// CHECK: = tenon.map div
// CHECK: = tenon.map floor
