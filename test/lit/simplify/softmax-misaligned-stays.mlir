// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// Sums of rows that divide columns are not a softmax.

!f32_3x3 = !tenon.tensor<f32[3, 3]>
!f32_3x1 = !tenon.tensor<f32[3, 1]>
!f32_1x3 = !tenon.tensor<f32[1, 3]>

func.func @main(%x: !f32_3x3) -> !f32_3x3 {
  %m = tenon.reduce max %x axes [1] : (!f32_3x3) -> !f32_3x1
  %top = tenon.broadcast %m : (!f32_3x1) -> !f32_3x3
  %d = tenon.map sub(%x, %top) : (!f32_3x3, !f32_3x3) -> !f32_3x3
  %e = tenon.map exp(%d) : (!f32_3x3) -> !f32_3x3
  %s = tenon.reduce add %e axes [1] : (!f32_3x3) -> !f32_3x1
  %r = tenon.reshape %s : (!f32_3x1) -> !f32_1x3
  %sum = tenon.broadcast %r : (!f32_1x3) -> !f32_3x3
  %y = tenon.map div(%e, %sum) : (!f32_3x3, !f32_3x3) -> !f32_3x3
  return %y : !f32_3x3
}

// CHECK: = tenon.reduce max
// CHECK: = tenon.broadcast
// CHECK: = tenon.map sub
// CHECK: = tenon.map exp
// CHECK: = tenon.reduce add
// CHECK: = tenon.reshape
// CHECK: = tenon.broadcast
// CHECK: = tenon.map div
