// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// A constant condition leaves the branch that it takes.

!f = !tenon.tensor<f32[2]>
!b = !tenon.tensor<bool[]>

func.func @main(%x: !f) -> !f {
  %no = tenon.constant dense<0> : tensor<ui8> -> !b
  %y = tenon.if %no : (!b) -> !f {
    tenon.yield %x : !f
  } else {
    %e = tenon.map exp(%x) : (!f) -> !f
    tenon.yield %e : !f
  }
  return %y : !f
}

// CHECK: = tenon.map exp
// CHECK: return %0
