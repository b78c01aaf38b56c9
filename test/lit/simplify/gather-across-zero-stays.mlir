// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// Indices that pass from negative to positive wrap around.

!f32_6 = !tenon.tensor<f32[6]>
!f32_3 = !tenon.tensor<f32[3]>
!i64_3 = !tenon.tensor<i64[3]>

func.func @main(%x: !f32_6) -> !f32_3 {
  %i = tenon.constant dense<[-1, 0, 1]> : tensor<3xi64> -> !i64_3
  %a = tenon.gather %x[%i] axes [-1] : (!f32_6, !i64_3) -> !f32_3
  return %a : !f32_3
}

// CHECK: = tenon.constant
// CHECK: = tenon.gather
