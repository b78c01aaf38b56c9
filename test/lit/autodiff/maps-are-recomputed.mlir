// RUN: tenon-opt --tenon-differentiate=grad=x %s | FileCheck %s
// The rules use three values, which all follow cheaply from the product.

!m = !tenon.tensor<f32[8, 8]>

func.func @main(%x: !m {tenon.name = "x"}) -> !m {
  %a = tenon.matmul %x, %x : (!m, !m) -> !m
  %s = tenon.map sigmoid(%a) : (!m) -> !m
  %e = tenon.map exp(%a) : (!m) -> !m
  %y = tenon.map mul(%s, %e) : (!m, !m) -> !m
  return %y : !m
}

// CHECK-LABEL: @forward
// CHECK: %[[A:.*]] = tenon.matmul
// CHECK: return %{{[0-9]+}}, %[[A]] :
// CHECK-LABEL: @backward
// CHECK-DAG: tenon.map sigmoid(%arg2)
// CHECK-DAG: tenon.map exp(%arg2)
