// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// Arithmetic on shapes becomes one tenon.dims.

!f32_n = !tenon.tensor<f32[n]>
!i64_1 = !tenon.tensor<i64[1]>
!i64_2 = !tenon.tensor<i64[2]>

func.func @main(%x: !f32_n) -> !i64_1 {
  %a = tenon.dims [n, 6] : !i64_2
  %b = tenon.constant dense<[2, 3]> : tensor<2xi64> -> !i64_2
  %c = tenon.map mul(%a, %b) : (!i64_2, !i64_2) -> !i64_2
  %d = tenon.reduce add %c axes [0] : (!i64_2) -> !i64_1
  return %d : !i64_1
}

// CHECK: = tenon.dims [2*n + 18]
