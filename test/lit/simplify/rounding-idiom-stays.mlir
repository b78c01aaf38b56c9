// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// Adding and subtracting a large number rounds, so the two do not cancel.

!f32 = !tenon.tensor<f32[]>

func.func @main(%x: !f32) -> !f32 {
  %a = tenon.constant dense<12582912.0> : tensor<f32> -> !f32
  %p = tenon.map add(%x, %a) : (!f32, !f32) -> !f32
  %q = tenon.map sub(%p, %a) : (!f32, !f32) -> !f32
  return %q : !f32
}

// CHECK: = tenon.constant
// CHECK: = tenon.map add
// CHECK: = tenon.map sub
