// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// A constant is not folded into a much larger one.

!f32_5002 = !tenon.tensor<f32[5002]>
!f32_2 = !tenon.tensor<f32[2]>
!f32_1 = !tenon.tensor<f32[1]>
!f32_5000 = !tenon.tensor<f32[5000]>

func.func @main() -> !f32_5002 {
  %a = tenon.constant dense<[1.0, 2.0]> : tensor<2xf32> -> !f32_2
  %b_one = tenon.constant dense<0.0> : tensor<1xf32> -> !f32_1
  %b = tenon.broadcast %b_one : (!f32_1) -> !f32_5000
  %c = tenon.concat %a, %b axis 0 : (!f32_2, !f32_5000) -> !f32_5002
  return %c : !f32_5002
}

// CHECK: = tenon.constant
// CHECK: = tenon.constant
// CHECK: = tenon.broadcast
// CHECK: = tenon.concat
