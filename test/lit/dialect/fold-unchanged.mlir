// RUN: tenon-opt --canonicalize %s | FileCheck %s --implicit-check-not="= tenon."
// A pad, reduce or cast that keeps the type does nothing, and so do two negations.

!f32_1 = !tenon.tensor<f32[1]>
!f32 = !tenon.tensor<f32[]>

func.func @main(%x: !f32_1, %fill: !f32) -> !f32_1 {
  %a = tenon.pad %x, %fill low [0] high [0] : (!f32_1, !f32) -> !f32_1
  %b = tenon.reduce add %a axes [0] : (!f32_1) -> !f32_1
  %c = tenon.map cast(%b) : (!f32_1) -> !f32_1
  %d = tenon.map neg(%c) : (!f32_1) -> !f32_1
  %e = tenon.map neg(%d) : (!f32_1) -> !f32_1
  return %e : !f32_1
}

// CHECK: return %arg0
