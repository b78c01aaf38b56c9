// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// Layer normalization is recovered.

!f32_nx3 = !tenon.tensor<f32[n, 3]>
!f32_1x1 = !tenon.tensor<f32[1, 1]>
!f32_nx1 = !tenon.tensor<f32[n, 1]>

func.func @main(%x: !f32_nx3) -> !f32_nx3 {
  %count_one = tenon.constant dense<3.0> : tensor<1x1xf32> -> !f32_1x1
  %count = tenon.broadcast %count_one : (!f32_1x1) -> !f32_nx1
  %s = tenon.reduce add %x axes [1] : (!f32_nx3) -> !f32_nx1
  %m = tenon.map div(%s, %count) : (!f32_nx1, !f32_nx1) -> !f32_nx1
  %mean = tenon.broadcast %m : (!f32_nx1) -> !f32_nx3
  %d = tenon.map sub(%x, %mean) : (!f32_nx3, !f32_nx3) -> !f32_nx3
  %two_one = tenon.constant dense<2.0> : tensor<1x1xf32> -> !f32_1x1
  %two = tenon.broadcast %two_one : (!f32_1x1) -> !f32_nx3
  %p = tenon.map pow(%d, %two) : (!f32_nx3, !f32_nx3) -> !f32_nx3
  %q = tenon.reduce add %p axes [1] : (!f32_nx3) -> !f32_nx1
  %v = tenon.map div(%q, %count) : (!f32_nx1, !f32_nx1) -> !f32_nx1
  %epsilon_one = tenon.constant dense<0.25> : tensor<1x1xf32> -> !f32_1x1
  %epsilon = tenon.broadcast %epsilon_one : (!f32_1x1) -> !f32_nx1
  %w = tenon.map add(%v, %epsilon) : (!f32_nx1, !f32_nx1) -> !f32_nx1
  %r = tenon.map sqrt(%w) : (!f32_nx1) -> !f32_nx1
  %root = tenon.broadcast %r : (!f32_nx1) -> !f32_nx3
  %y = tenon.map div(%d, %root) : (!f32_nx3, !f32_nx3) -> !f32_nx3
  return %y : !f32_nx3
}

// CHECK: = tenon.normalize centered %arg0 axes [1] epsilon 2.500000e-01
