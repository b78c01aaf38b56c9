// RUN: tenon-opt --tenon-differentiate=grad=x,w %s | FileCheck %s
// The second product needs the rectified value, and its sign then serves as the mask too.

!m = !tenon.tensor<f32[8, 8]>

func.func @main(%x: !m {tenon.name = "x"}, %w: !m {tenon.name = "w"}) -> !m {
  %zero = tenon.constant dense<0.0> : tensor<1x1xf32> -> !tenon.tensor<f32[1, 1]>
  %zeros = tenon.broadcast %zero : (!tenon.tensor<f32[1, 1]>) -> !m
  %a = tenon.matmul %x, %w : (!m, !m) -> !m
  %r = tenon.map max(%a, %zeros) {bound} : (!m, !m) -> !m
  %y = tenon.matmul %r, %w : (!m, !m) -> !m
  return %y : !m
}

// CHECK-LABEL: @forward
// CHECK: %[[R:.*]] = tenon.map max
// CHECK: return %{{[0-9]+}}, %[[R]] :
// CHECK-LABEL: @backward
// CHECK: tenon.map le(%arg3,
