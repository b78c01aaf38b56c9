// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// A row that the counter keeps in range is a slice.

!rows = !tenon.tensor<f32[n, 2]>
!row = !tenon.tensor<f32[1, 2]>
!i = !tenon.tensor<i64[1, 2]>

func.func @main(%x: !rows, %h: !row) -> !row {
  %r = tenon.loop "t" count [n] (%h) : (!row) -> !row {
  ^bb0(%state: !row):
    %at = tenon.dims [n - 1 - t, n - 1 - t] : !i
    %item = tenon.gather %x[%at] axes [-1, 1] : (!rows, !i) -> !row
    %next = tenon.map add(%state, %item) : (!row, !row) -> !row
    tenon.yield %next : !row
  }
  return %r : !row
}

// CHECK: = tenon.loop
// CHECK: = tenon.slice %arg0 starts [n - t - 1, 0]
// CHECK: = tenon.map add
