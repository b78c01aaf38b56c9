// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// Padding nothing gives the fill.

!f32_0 = !tenon.tensor<f32[0]>
!f32 = !tenon.tensor<f32[]>
!f32_3 = !tenon.tensor<f32[3]>

func.func @main(%x: !f32_0, %fill: !f32) -> !f32_3 {
  %a = tenon.pad %x, %fill low [1] high [2] : (!f32_0, !f32) -> !f32_3
  return %a : !f32_3
}

// CHECK: = tenon.reshape %arg1
// CHECK: = tenon.broadcast
