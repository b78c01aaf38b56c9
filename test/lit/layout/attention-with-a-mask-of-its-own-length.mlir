// RUN: tenon-opt --tenon-recover-attention %s | FileCheck %s
// Scores that are broadcast to a mask's length are attention if that length must be the keys' own.

!x = !tenon.tensor<f32[n, n]>
!mask = !tenon.tensor<f32[n, max(m, n)]>

// CHECK-LABEL: @restated
// CHECK: tenon.attention {{.*}} changes [add 0]
func.func @restated(%x: !x, %mask: !mask) -> !x {
  tenon.require [n - max(m, n)] "the lengths differ" []
  %s = tenon.matmul %x, %x : (!x, !x) -> !x
  %b = tenon.broadcast %s : (!x) -> !mask
  %a = tenon.map add(%b, %mask) : (!mask, !mask) -> !mask
  %p = tenon.softmax %a axis 1 : (!mask) -> !mask
  %r = tenon.slice %p starts [0, 0] steps [1, 1] : (!mask) -> !x
  %y = tenon.matmul %r, %x : (!x, !x) -> !x
  return %y : !x
}

// CHECK-LABEL: @really_cut
// CHECK-NOT: tenon.attention
func.func @really_cut(%x: !x, %mask: !mask) -> !x {
  %s = tenon.matmul %x, %x : (!x, !x) -> !x
  %b = tenon.broadcast %s : (!x) -> !mask
  %a = tenon.map add(%b, %mask) : (!mask, !mask) -> !mask
  %p = tenon.softmax %a axis 1 : (!mask) -> !mask
  %r = tenon.slice %p starts [0, 0] steps [1, 1] : (!mask) -> !x
  %y = tenon.matmul %r, %x : (!x, !x) -> !x
  return %y : !x
}
