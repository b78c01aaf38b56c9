// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// A slice within one piece of a concat reads that piece, backward too.

!f32_n = !tenon.tensor<f32[n]>
!f32_5 = !tenon.tensor<f32[5]>
!f32_3 = !tenon.tensor<f32[3]>

func.func @main(%x: !f32_n, %y: !f32_5) -> !f32_3 {
  %a = tenon.concat %x, %y axis 0 : (!f32_n, !f32_5) -> !tenon.tensor<f32[n + 5]>
  %b = tenon.slice %a starts [n + 4] steps [-2] : (!tenon.tensor<f32[n + 5]>) -> !f32_3
  return %b : !f32_3
}

// CHECK: = tenon.slice %arg1 starts [4] steps [-2]
