// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// Which piece is read may depend on a dimension.

!f32_n = !tenon.tensor<f32[n]>
!f32_5 = !tenon.tensor<f32[5]>
!f32_1 = !tenon.tensor<f32[1]>

func.func @main(%x: !f32_n, %y: !f32_5) -> !f32_1 {
  %a = tenon.concat %x, %y axis 0 : (!f32_n, !f32_5) -> !tenon.tensor<f32[n + 5]>
  %b = tenon.slice %a starts [2] steps [1] : (!tenon.tensor<f32[n + 5]>) -> !f32_1
  return %b : !f32_1
}

// CHECK: = tenon.concat
// CHECK: = tenon.slice
