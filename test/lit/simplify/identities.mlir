// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// Multiplying by 1, adding -0 and subtracting +0 change nothing.

!f32_4 = !tenon.tensor<f32[4]>
!f32_1 = !tenon.tensor<f32[1]>

func.func @main(%x: !f32_4) -> !f32_4 {
  %one_one = tenon.constant dense<1.0> : tensor<1xf32> -> !f32_1
  %one = tenon.broadcast %one_one : (!f32_1) -> !f32_4
  %minus_one = tenon.constant dense<-0.0> : tensor<1xf32> -> !f32_1
  %minus = tenon.broadcast %minus_one : (!f32_1) -> !f32_4
  %zero_one = tenon.constant dense<0.0> : tensor<1xf32> -> !f32_1
  %zero = tenon.broadcast %zero_one : (!f32_1) -> !f32_4
  %a = tenon.map mul(%one, %x) : (!f32_4, !f32_4) -> !f32_4
  %b = tenon.map add(%a, %minus) : (!f32_4, !f32_4) -> !f32_4
  %c = tenon.map sub(%b, %zero) : (!f32_4, !f32_4) -> !f32_4
  return %c : !f32_4
}

// CHECK: return %arg0
