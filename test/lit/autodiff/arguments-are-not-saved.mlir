// RUN: tenon-opt --tenon-differentiate=grad=x %s | FileCheck %s --implicit-check-not=tenon.saved
// The backward function has the inputs, and so whatever follows cheaply from them.

!v = !tenon.tensor<f32[n]>

func.func @main(%x: !v {tenon.name = "x"}) -> !v {
  %e = tenon.map exp(%x) : (!v) -> !v
  %y = tenon.map sin(%e) : (!v) -> !v
  return %y : !v
}

// CHECK-LABEL: @backward
// CHECK: tenon.map exp(%arg0)
