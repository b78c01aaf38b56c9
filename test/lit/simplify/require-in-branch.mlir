// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// A requirement holds only where its branch runs, so it stays there.

!b = !tenon.tensor<bool[]>
!rows = !tenon.tensor<f32[n, 2]>

func.func @main(%flag: !b, %x: !rows) -> !rows {
  tenon.if %flag : (!b) -> () {
    tenon.require [2 - n] "in the first" []
    tenon.yield
  } else {
    tenon.require [2 - n] "in the second" []
    tenon.yield
  }
  return %x : !rows
}

// CHECK: tenon.if
// CHECK: in the first
// CHECK: else
// CHECK: in the second
