// RUN: tenon-opt --tenon-attach-target=band-bytes=65536 --tenon-split-into-bands %s | FileCheck %s

!q = !tenon.tensor<f32[5, 64, 8]>
!k = !tenon.tensor<f32[5, 8, 64]>
!s = !tenon.tensor<f32[5, 64, 64]>

// Two heads fit in a band, which leaves one over.
// CHECK-LABEL: @by_heads
// CHECK: tenon.loop "step0" count [2]
// CHECK:   tenon.slice %arg0 starts [2*step0, 0, 0]
// CHECK:   tenon.softmax {{.*}}f32[2, 64, 64]
// CHECK: tenon.slice %arg0 starts [4, 0, 0]
// CHECK: tenon.softmax {{.*}}f32[1, 64, 64]
// CHECK: tenon.concat
func.func @by_heads(%q: !q, %k: !k, %v: !q) -> !q {
  %s = tenon.contract %q, %k depth [8] encoding <> : (!q, !k) -> !s
  %p = tenon.softmax %s axis 2 : (!s) -> !s
  %y = tenon.contract %p, %v depth [64] encoding <> : (!s, !q) -> !q
  return %y : !q
}

// CHECK-LABEL: @weights_are_a_result
// CHECK-NOT: tenon.loop
func.func @weights_are_a_result(%q: !q, %k: !k, %v: !q) -> (!q, !s) {
  %s = tenon.contract %q, %k depth [8] encoding <> : (!q, !k) -> !s
  %p = tenon.softmax %s axis 2 : (!s) -> !s
  %y = tenon.contract %p, %v depth [64] encoding <> : (!s, !q) -> !q
  return %y, %p : !q, !s
}

// CHECK-LABEL: @softmax_across_rows
// CHECK-NOT: tenon.loop
func.func @softmax_across_rows(%q: !q, %k: !k, %v: !q) -> !q {
  %s = tenon.contract %q, %k depth [8] encoding <> : (!q, !k) -> !s
  %p = tenon.softmax %s axis 1 : (!s) -> !s
  %y = tenon.contract %p, %v depth [64] encoding <> : (!s, !q) -> !q
  return %y : !q
}
