// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// The power -1 is a division.

!f32_16 = !tenon.tensor<f32[16]>
!f32_1 = !tenon.tensor<f32[1]>

func.func @main(%x: !f32_16) -> !f32_16 {
  %e_one = tenon.constant dense<-1.0> : tensor<1xf32> -> !f32_1
  %e = tenon.broadcast %e_one : (!f32_1) -> !f32_16
  %a = tenon.map pow(%x, %e) : (!f32_16, !f32_16) -> !f32_16
  return %a : !f32_16
}

// CHECK: = tenon.constant dense<1.0
// CHECK: = tenon.broadcast
// CHECK: = tenon.map div(%1, %arg0)
