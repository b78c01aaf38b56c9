// RUN: tenon-opt %s --tenon-attach-target --tenon-pipeline --tenon-print-programs -o /dev/null \
// RUN:   | FileCheck %s
// The scalar program shows a fused transposition as an address, and a reduction as an inner loop.

!x = !tenon.tensor<f32[300, 200]>
!t = !tenon.tensor<f32[200, 300]>
!y = !tenon.tensor<f32[200, 1]>

func.func @main(%x: !x) -> !y {
  %t = tenon.transpose %x [1, 0] : (!x) -> !t
  %e = tenon.map exp(%t) : (!t) -> !t
  %y = tenon.reduce max %e axes [1] : (!t) -> !y
  return %y : !y
}

// CHECK:      for $0 in [0, 200)
// CHECK-NEXT:   %0 = f32 load slot0[$0 + 200*$[[K:[0-9]+]]]
// CHECK-NEXT:   %1 = f32 exp %0
// CHECK-NEXT:   %2 = f32 reduce max %1 for $[[K]] in [0, 300)
// CHECK-NEXT:   slot1[$0] = %2
