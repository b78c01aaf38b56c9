// RUN: tenon-opt --tenon-differentiate=grad=start --split-input-file %s | FileCheck %s
// A loop that ends early still does so in the forward pass, and the reverse loop has its real count.

!m = !tenon.tensor<f32[4]>
!flag = !tenon.tensor<bool[]>

func.func @main(%start: !m {tenon.name = "start"}, %first: !flag, %again: !flag) -> !m {
  %ended, %y = tenon.loop "t" count [1000] while (%first, %start) : (!flag, !m) -> (!flag, !m) {
  ^bb0(%goes: !flag, %state: !m):
    %next = tenon.map tanh(%state) : (!m) -> !m
    tenon.yield %again, %next : !flag, !m
  }
  return %y : !m
}

// CHECK-LABEL: @forward
// CHECK-SAME: !tenon.tensor<f32[1000, 4]> {tenon.saved}
// CHECK: tenon.loop "t" count [1000] while
// CHECK-NOT: tenon.loop
// CHECK-LABEL: @backward
// CHECK: tenon.size "trips" = %{{.*}} limit [1000]
// CHECK: tenon.loop "t" count [trips]
// CHECK-NOT: tenon.loop
// CHECK: return

// -----
// With a large count nothing is stacked until the backward pass, which knows the real one.

!m = !tenon.tensor<f32[4]>
!flag = !tenon.tensor<bool[]>

func.func @main(%start: !m {tenon.name = "start"}, %first: !flag, %again: !flag) -> !m {
  %ended, %y = tenon.loop "t" count [1000000000] while (%first, %start) : (!flag, !m) -> (!flag, !m) {
  ^bb0(%goes: !flag, %state: !m):
    %next = tenon.map tanh(%state) : (!m) -> !m
    tenon.yield %again, %next : !flag, !m
  }
  return %y : !m
}

// CHECK-LABEL: @forward
// CHECK-NOT: f32[1000000000
// CHECK: tenon.loop "t" count [1000000000] while
// CHECK-NOT: tenon.loop
// CHECK-LABEL: @backward
// CHECK: tenon.size "trips" = %{{.*}} limit []
// CHECK: tenon.loop "t" count [trips]{{.*}}f32[trips, 4]
// CHECK: tenon.loop "t" count [trips]
