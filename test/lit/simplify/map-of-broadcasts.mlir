// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// A map of broadcasts is done once for each distinct element.

!f32_3x1x1 = !tenon.tensor<f32[3, 1, 1]>
!f32_1x1x2 = !tenon.tensor<f32[1, 1, 2]>
!f32_3x5x2 = !tenon.tensor<f32[3, 5, 2]>

func.func @main(%x: !f32_3x1x1, %y: !f32_1x1x2) -> !f32_3x5x2 {
  %a = tenon.broadcast %x : (!f32_3x1x1) -> !f32_3x5x2
  %b = tenon.broadcast %y : (!f32_1x1x2) -> !f32_3x5x2
  %c = tenon.map sub(%a, %b) : (!f32_3x5x2, !f32_3x5x2) -> !f32_3x5x2
  return %c : !f32_3x5x2
}

// CHECK: = tenon.broadcast %arg0
// CHECK: = tenon.broadcast %arg1
// CHECK: = tenon.map sub{{.*}}f32[3, 1, 2]
// CHECK: = tenon.broadcast
