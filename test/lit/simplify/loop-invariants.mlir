// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// What every iteration repeats is done before the loop, unless it could be out of range.

!rows = !tenon.tensor<f32[n, 2]>
!row = !tenon.tensor<f32[1, 2]>

func.func @main(%x: !rows, %h: !row) -> !row {
  %r = tenon.loop "t" count [n] (%h) : (!row) -> !row {
  ^bb0(%state: !row):
    %e = tenon.map sin(%x) : (!rows) -> !rows
    %current = tenon.slice %e starts [t, 0] steps [1, 1] : (!rows) -> !row
    %first = tenon.slice %e starts [0, 0] steps [1, 1] : (!rows) -> !row
    %a = tenon.map mul(%current, %first) : (!row, !row) -> !row
    %b = tenon.map add(%state, %a) : (!row, !row) -> !row
    tenon.yield %b : !row
  }
  return %r : !row
}

// CHECK: = tenon.map sin
// CHECK: = tenon.loop
// CHECK: = tenon.slice
// CHECK: = tenon.slice
// CHECK: = tenon.map mul
// CHECK: = tenon.map add
