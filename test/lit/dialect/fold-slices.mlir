// RUN: tenon-opt --canonicalize %s | FileCheck %s --implicit-check-not="= tenon."
// Slices compose.

!f32_9 = !tenon.tensor<f32[9]>
!f32_3 = !tenon.tensor<f32[3]>
!f32_8 = !tenon.tensor<f32[8]>

func.func @main(%x: !f32_9) -> !f32_3 {
  %a = tenon.slice %x starts [8] steps [-1] : (!f32_9) -> !f32_8
  %b = tenon.slice %a starts [1] steps [3] : (!f32_8) -> !f32_3
  return %b : !f32_3
}

// CHECK: = tenon.slice %arg0 starts [7] steps [-3]
