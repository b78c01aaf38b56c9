// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// A gather out of range stays, to fail at run time.

!f32_1 = !tenon.tensor<f32[1]>
!f32_2 = !tenon.tensor<f32[2]>
!i64_1 = !tenon.tensor<i64[1]>

func.func @main() -> !f32_1 {
  %a = tenon.constant dense<[1.0, 2.0]> : tensor<2xf32> -> !f32_2
  %i = tenon.constant dense<2> : tensor<1xi64> -> !i64_1
  %c = tenon.gather %a[%i] axes [-1] : (!f32_2, !i64_1) -> !f32_1
  return %c : !f32_1
}

// CHECK: = tenon.constant
// CHECK: = tenon.constant
// CHECK: = tenon.gather
