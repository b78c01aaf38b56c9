// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// Evenly spaced indices are a slice.

!f32_nx6 = !tenon.tensor<f32[n, 6]>
!f32_nx3 = !tenon.tensor<f32[n, 3]>
!i64_1x3 = !tenon.tensor<i64[1, 3]>
!i64_nx3 = !tenon.tensor<i64[n, 3]>

func.func @main(%x: !f32_nx6) -> !f32_nx3 {
  %i = tenon.constant dense<[[-1, -3, -5]]> : tensor<1x3xi64> -> !i64_1x3
  %j = tenon.broadcast %i : (!i64_1x3) -> !i64_nx3
  %a = tenon.gather %x[%j] axes [0, -1] : (!f32_nx6, !i64_nx3) -> !f32_nx3
  return %a : !f32_nx3
}

// CHECK: = tenon.slice %arg0 starts [0, 5] steps [1, -2]
