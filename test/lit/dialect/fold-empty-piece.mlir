// RUN: tenon-opt --canonicalize %s | FileCheck %s --implicit-check-not="= tenon."
// A concat drops its empty pieces.

!f32_2 = !tenon.tensor<f32[2]>
!f32_0 = !tenon.tensor<f32[0]>

func.func @main(%x: !f32_2, %y: !f32_0) -> !f32_2 {
  %a = tenon.concat %y, %x, %y axis 0 : (!f32_0, !f32_2, !f32_0) -> !f32_2
  return %a : !f32_2
}

// CHECK: return %arg0
