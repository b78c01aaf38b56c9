// RUN: tenon-opt --tenon-differentiate=grad=x %s | FileCheck %s
// No gradient of x meets the surrogate, so the power is known to be a square.

!t = !tenon.tensor<f32[]>

func.func @main(%x: !t {tenon.name = "x"}, %other: !t) -> !t {
  %two = tenon.constant dense<2.0> : tensor<f32> -> !t
  %exponent = tenon.map surrogate(%two, %other) : (!t, !t) -> !t
  %y = tenon.map pow(%x, %exponent) : (!t, !t) -> !t
  return %y : !t
}

// CHECK-LABEL: @forward
// CHECK-NEXT: tenon.map mul(%arg0, %arg0)
// CHECK-LABEL: @backward
// CHECK-NOT: {{pow|select}}
