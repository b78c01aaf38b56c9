// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// No view reads a diagonal.

!f32_3x3 = !tenon.tensor<f32[3, 3]>
!f32_3 = !tenon.tensor<f32[3]>
!i64_3 = !tenon.tensor<i64[3]>

func.func @main(%x: !f32_3x3) -> !f32_3 {
  %i = tenon.constant dense<[0, 1, 2]> : tensor<3xi64> -> !i64_3
  %a = tenon.gather %x[%i] axes [0, -1] : (!f32_3x3, !i64_3) -> !f32_3
  return %a : !f32_3
}

// CHECK: = tenon.constant
// CHECK: = tenon.gather
