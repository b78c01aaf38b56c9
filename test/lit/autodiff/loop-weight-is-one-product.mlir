// RUN: tenon-opt --tenon-differentiate=grad=w %s | FileCheck %s
// The iterations become the depth of one product, instead of each adding to the whole matrix.

!row = !tenon.tensor<f32[1, 8]>
!w = !tenon.tensor<f32[8, 8]>

func.func @main(%start: !row, %w: !w {tenon.name = "w"}) -> !row {
  %y = tenon.loop "t" count [5] (%start) : (!row) -> !row {
  ^bb0(%state: !row):
    %next = tenon.matmul %state, %w : (!row, !w) -> !row
    tenon.yield %next : !row
  }
  return %y : !row
}

// CHECK-LABEL: @backward
// CHECK: tenon.yield
// CHECK: tenon.matmul {{.*}} (!tenon.tensor<f32[8, 5]>, !tenon.tensor<f32[5, 8]>)
