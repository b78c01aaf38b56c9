// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// Division by a number is a multiplication.

!f32_4 = !tenon.tensor<f32[4]>
!f32_1 = !tenon.tensor<f32[1]>

func.func @main(%x: !f32_4) -> !f32_4 {
  %d_one = tenon.constant dense<5.0> : tensor<1xf32> -> !f32_1
  %d = tenon.broadcast %d_one : (!f32_1) -> !f32_4
  %a = tenon.map div(%x, %d) : (!f32_4, !f32_4) -> !f32_4
  return %a : !f32_4
}

// CHECK: = tenon.constant dense<2.000000e-01>
// CHECK: = tenon.broadcast
// CHECK: = tenon.map mul
