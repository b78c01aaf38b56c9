// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// A select on a constant or on a negation needs neither.

!f32_4 = !tenon.tensor<f32[4]>
!bool_4 = !tenon.tensor<bool[4]>
!bool_1 = !tenon.tensor<bool[1]>

func.func @main(%x: !f32_4, %y: !f32_4, %c: !bool_4) -> !f32_4 {
  %yes_one = tenon.constant dense<1> : tensor<1xui8> -> !bool_1
  %yes = tenon.broadcast %yes_one : (!bool_1) -> !bool_4
  %a = tenon.map select(%yes, %x, %y) : (!bool_4, !f32_4, !f32_4) -> !f32_4
  %n = tenon.map not(%c) : (!bool_4) -> !bool_4
  %b = tenon.map select(%n, %a, %y) : (!bool_4, !f32_4, !f32_4) -> !f32_4
  return %b : !f32_4
}

// CHECK: = tenon.map select(%arg2, %arg1, %arg0)
