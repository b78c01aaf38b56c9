// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// Pads with one fill are merged. The two zeros are different fills.

!f32_2 = !tenon.tensor<f32[2]>
!f32_7 = !tenon.tensor<f32[7]>
!f32 = !tenon.tensor<f32[]>
!f32_3 = !tenon.tensor<f32[3]>
!f32_6 = !tenon.tensor<f32[6]>

func.func @main(%x: !f32_2) -> !f32_7 {
  %zero = tenon.constant dense<0.0> : tensor<f32> -> !f32
  %minus = tenon.constant dense<-0.0> : tensor<f32> -> !f32
  %a = tenon.pad %x, %zero low [1] high [0] : (!f32_2, !f32) -> !f32_3
  %b = tenon.pad %a, %zero low [1] high [2] : (!f32_3, !f32) -> !f32_6
  %c = tenon.pad %b, %minus low [0] high [1] : (!f32_6, !f32) -> !f32_7
  return %c : !f32_7
}

// CHECK: = tenon.constant
// CHECK: = tenon.constant
// CHECK: = tenon.pad %arg0, %0 low [2] high [2]
// CHECK: = tenon.pad
