// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// Equal ops are merged and unused ones dropped.

!f32_2 = !tenon.tensor<f32[2]>

func.func @main(%x: !f32_2) -> !f32_2 {
  %a = tenon.map exp(%x) : (!f32_2) -> !f32_2
  %b = tenon.map exp(%x) : (!f32_2) -> !f32_2
  %c = tenon.map log(%a) : (!f32_2) -> !f32_2
  %d = tenon.map sub(%a, %b) : (!f32_2, !f32_2) -> !f32_2
  return %d : !f32_2
}

// CHECK: = tenon.map exp
// CHECK: = tenon.map sub(%0, %0)
