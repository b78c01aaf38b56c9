// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// Results that are unused, or the same in both branches, are dropped.

!f = !tenon.tensor<f32[2]>
!b = !tenon.tensor<bool[]>

func.func @main(%flag: !b, %x: !f, %y: !f) -> (!f, !f) {
  %r:3 = tenon.if %flag : (!b) -> (!f, !f, !f) {
    %e = tenon.map exp(%x) : (!f) -> !f
    tenon.yield %e, %x, %x : !f, !f, !f
  } else {
    tenon.yield %y, %x, %y : !f, !f, !f
  }
  return %r#1, %r#2 : !f, !f
}

// CHECK: %0 = tenon.if
// CHECK: tenon.yield %arg1 :
// CHECK: tenon.yield %arg2 :
// CHECK: return %arg1, %0
