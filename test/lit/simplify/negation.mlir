// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// A negation is absorbed by a sum and by an equality, but not by an ordering, which NaN fails both
// ways.

!f32_4 = !tenon.tensor<f32[4]>
!bool_4 = !tenon.tensor<bool[4]>

func.func @main(%x: !f32_4, %y: !f32_4) -> (!f32_4, !bool_4, !bool_4) {
  %n = tenon.map neg(%y) : (!f32_4) -> !f32_4
  %a = tenon.map add(%x, %n) : (!f32_4, !f32_4) -> !f32_4
  %e = tenon.map eq(%x, %y) : (!f32_4, !f32_4) -> !bool_4
  %b = tenon.map not(%e) : (!bool_4) -> !bool_4
  %l = tenon.map lt(%x, %y) : (!f32_4, !f32_4) -> !bool_4
  %c = tenon.map not(%l) : (!bool_4) -> !bool_4
  return %a, %b, %c : !f32_4, !bool_4, !bool_4
}

// CHECK: = tenon.map sub
// CHECK: = tenon.map ne
// CHECK: = tenon.map lt
// CHECK: = tenon.map not
