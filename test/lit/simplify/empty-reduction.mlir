// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// The maximum of nothing is minus infinity.

!f32_0 = !tenon.tensor<f32[0]>
!f32_1 = !tenon.tensor<f32[1]>

func.func @main(%x: !f32_0) -> !f32_1 {
  %a = tenon.reduce max %x axes [0] : (!f32_0) -> !f32_1
  return %a : !f32_1
}

// CHECK: = tenon.constant dense<0xFF800000>
