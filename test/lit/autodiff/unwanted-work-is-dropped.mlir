// RUN: tenon-opt --tenon-differentiate=grad=last %s | FileCheck %s
// Nothing flows back past the only weight that gets a gradient. The other one stays a constant.

!m = !tenon.tensor<f32[2, 2]>

func.func @main(%x: !m {tenon.name = "x"}) -> !m {
  %first = tenon.constant weight "first" dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32> -> !m
  %last = tenon.constant weight "last" dense<[[5.0, 6.0], [7.0, 8.0]]> : tensor<2x2xf32> -> !m
  %a = tenon.matmul %x, %first : (!m, !m) -> !m
  %y = tenon.matmul %a, %last : (!m, !m) -> !m
  return %y : !m
}

// CHECK-LABEL: @main
// CHECK: weight "last"
// CHECK-LABEL: @forward
// CHECK-SAME: {tenon.name = "x"}, %arg1: !tenon.tensor<f32[2, 2]> {tenon.initial = {{.*}}, tenon.name = "last"})
// CHECK-LABEL: @backward
// CHECK-NEXT: tenon.transpose %arg3
// CHECK-NEXT: tenon.matmul
// CHECK-NEXT: return
