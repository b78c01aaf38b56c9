// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// A lookup of the first n rows is a slice, and still checks that they exist.

!f32_4x2 = !tenon.tensor<f32[4, 2]>
!f32_n = !tenon.tensor<f32[n]>
!f32_nx2 = !tenon.tensor<f32[n, 2]>
!i64_nx2 = !tenon.tensor<i64[n, 2]>

func.func @main(%x: !f32_4x2, %y: !f32_n) -> !f32_nx2 {
  %i = tenon.iota 0 : !i64_nx2
  %a = tenon.gather %x[%i] axes [-1, 1] : (!f32_4x2, !i64_nx2) -> !f32_nx2
  return %a : !f32_nx2
}

// CHECK: tenon.require {{.*}}out of range
// CHECK: = tenon.slice %arg0 starts [0, 0]
