// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// A row that some iteration may miss is still checked by its gather.

!rows = !tenon.tensor<f32[n, 2]>
!row = !tenon.tensor<f32[1, 2]>
!i = !tenon.tensor<i64[1, 2]>

func.func @main(%x: !rows, %h: !row) -> !row {
  %r = tenon.loop "t" count [n] (%h) : (!row) -> !row {
  ^bb0(%state: !row):
    %at = tenon.dims [2*t, 2*t] : !i
    %item = tenon.gather %x[%at] axes [-1, 1] : (!rows, !i) -> !row
    %next = tenon.map add(%state, %item) : (!row, !row) -> !row
    tenon.yield %next : !row
  }
  return %r : !row
}

// CHECK: = tenon.loop
// CHECK: = tenon.dims
// CHECK: = tenon.gather
// CHECK: = tenon.map add
