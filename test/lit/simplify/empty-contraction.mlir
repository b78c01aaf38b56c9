// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// A matmul of depth 0 is zeros.

!f32_2x0 = !tenon.tensor<f32[2, 0]>
!f32_0x3 = !tenon.tensor<f32[0, 3]>
!f32_2x3 = !tenon.tensor<f32[2, 3]>

func.func @main(%x: !f32_2x0, %y: !f32_0x3) -> !f32_2x3 {
  %a = tenon.matmul %x, %y : (!f32_2x0, !f32_0x3) -> !f32_2x3
  return %a : !f32_2x3
}

// CHECK: = tenon.constant dense<0.0
// CHECK: = tenon.broadcast
