// RUN: tenon-opt --tenon-differentiate=grad=start %s | FileCheck %s
// The reverse loop reads each iteration's tanh, last first, and does not repeat the product.

!m = !tenon.tensor<f32[4, 4]>

func.func @main(%start: !m {tenon.name = "start"}, %w: !m) -> !m {
  %y = tenon.loop "t" count [7] (%start) : (!m) -> !m {
  ^bb0(%state: !m):
    %a = tenon.matmul %state, %w : (!m, !m) -> !m
    %next = tenon.map tanh(%a) : (!m) -> !m
    tenon.yield %next : !m
  }
  return %y : !m
}

// CHECK-LABEL: @forward
// CHECK-SAME: {tenon.name = "output_0"}, !tenon.tensor<f32[7, 4, 4]> {tenon.saved})
// CHECK-LABEL: @backward
// CHECK: tenon.slice %arg3 starts [-t + 6, 0, 0]
// CHECK-NOT: tanh
// CHECK: tenon.matmul
// CHECK-NOT: tenon.matmul
