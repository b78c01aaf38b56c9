// RUN: tenon-opt --tenon-differentiate=grad=w %s | FileCheck %s
// Both states vary with the weight, but only `h` reaches the output of a later call.

!v = !tenon.tensor<f32[2]>

func.func @main(%x: !v {tenon.name = "x"}, %h: !v {tenon.name = "h"},
                %peak: !v {tenon.name = "peak", tenon.initial = dense<1.0> : tensor<2xf32>})
    -> (!v {tenon.name = "y"}, !v {tenon.name = "h_next", tenon.state = 1},
        !v {tenon.name = "peak_next", tenon.state = 2}) {
  %w = tenon.constant weight "w" dense<[2.0, 3.0]> : tensor<2xf32> -> !v
  %fed = tenon.map mul(%x, %w) : (!v, !v) -> !v
  %y = tenon.map add(%fed, %h) : (!v, !v) -> !v
  %higher = tenon.map max(%peak, %y) : (!v, !v) -> !v
  return %y, %fed, %higher : !v, !v, !v
}

// CHECK-LABEL: @forward
// CHECK-SAME: {tenon.name = "h"}
// CHECK-SAME: {tenon.initial = dense<1.{{.*}}, tenon.name = "peak"}
// CHECK-SAME: {tenon.name = "h_next"}
// CHECK-SAME: {tenon.name = "peak_next"})
// CHECK-LABEL: @backward
// CHECK-SAME: {tenon.name = "d_h_next"})
// CHECK-SAME: {tenon.name = "grad_w"}
// CHECK-SAME: {tenon.name = "grad_h"})
// CHECK-NOT: tenon.map {{max|select}}
