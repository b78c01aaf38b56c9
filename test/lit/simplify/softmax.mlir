// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// Softmax is recovered.

!f32_3x3 = !tenon.tensor<f32[3, 3]>
!f32_3x1 = !tenon.tensor<f32[3, 1]>

func.func @main(%x: !f32_3x3) -> !f32_3x3 {
  %m = tenon.reduce max %x axes [1] : (!f32_3x3) -> !f32_3x1
  %top = tenon.broadcast %m : (!f32_3x1) -> !f32_3x3
  %d = tenon.map sub(%x, %top) : (!f32_3x3, !f32_3x3) -> !f32_3x3
  %e = tenon.map exp(%d) : (!f32_3x3) -> !f32_3x3
  %s = tenon.reduce add %e axes [1] : (!f32_3x3) -> !f32_3x1
  %sum = tenon.broadcast %s : (!f32_3x1) -> !f32_3x3
  %y = tenon.map div(%e, %sum) : (!f32_3x3, !f32_3x3) -> !f32_3x3
  return %y : !f32_3x3
}

// CHECK: = tenon.softmax %arg0 axis 1
