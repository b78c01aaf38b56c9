// RUN: tenon-opt --tenon-differentiate=grad=w %s | FileCheck %s --implicit-check-not=tenon.reduce
// The batch becomes part of the depth of one product.

!x = !tenon.tensor<f32[batch, 3, 4]>
!w = !tenon.tensor<f32[1, 4, 5]>
!each = !tenon.tensor<f32[batch, 4, 5]>
!y = !tenon.tensor<f32[batch, 3, 5]>

func.func @main(%x: !x, %w: !w {tenon.name = "w"}) -> !y {
  %each = tenon.broadcast %w : (!w) -> !each
  %y = tenon.matmul %x, %each : (!x, !each) -> !y
  return %y : !y
}

// CHECK-LABEL: @backward
// CHECK: tenon.matmul {{.*}} (!tenon.tensor<f32[4, 3*batch]>, !tenon.tensor<f32[3*batch, 5]>)
