// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// A slice that misses the padding reads the input.

!f32_4 = !tenon.tensor<f32[4]>
!f32 = !tenon.tensor<f32[]>
!f32_3 = !tenon.tensor<f32[3]>
!f32_7 = !tenon.tensor<f32[7]>

func.func @main(%x: !f32_4, %fill: !f32) -> !f32_3 {
  %a = tenon.pad %x, %fill low [2] high [1] : (!f32_4, !f32) -> !f32_7
  %b = tenon.slice %a starts [3] steps [1] : (!f32_7) -> !f32_3
  return %b : !f32_3
}

// CHECK: = tenon.slice %arg0 starts [1]
