// RUN: tenon-opt --tenon-differentiate=grad=x %s | FileCheck %s
// Slices that tile an axis join in one concat, with no padding and no sum.

!whole = !tenon.tensor<f32[n, 5]>
!left = !tenon.tensor<f32[n, 2]>
!right = !tenon.tensor<f32[n, 3]>

func.func @main(%x: !whole {tenon.name = "x"}) -> (!right, !left) {
  %a = tenon.slice %x starts [0, 0] steps [1, 1] : (!whole) -> !left
  %b = tenon.slice %x starts [0, 2] steps [1, 1] : (!whole) -> !right
  return %b, %a : !right, !left
}

// CHECK-LABEL: @backward
// CHECK-NEXT: tenon.concat %arg2, %arg1 axis 1
// CHECK-NEXT: return
