// RUN: tenon-opt --tenon-differentiate='grad=x allowance=0' %s | FileCheck %s
// For the least memory, products run again, each just before the backward work that needs it.

!m = !tenon.tensor<f32[64, 8]>
!wide = !tenon.tensor<f32[64, 128]>
!up = !tenon.tensor<f32[8, 128]>
!down = !tenon.tensor<f32[128, 8]>

func.func @main(%x: !m {tenon.name = "x"}, %up: !up, %down: !down) -> !m {
  %a = tenon.matmul %x, %up : (!m, !up) -> !wide
  %b = tenon.map sin(%a) : (!wide) -> !wide
  %c = tenon.matmul %b, %down : (!wide, !down) -> !m
  %d = tenon.matmul %c, %up : (!m, !up) -> !wide
  %e = tenon.map sin(%d) : (!wide) -> !wide
  %y = tenon.matmul %e, %down : (!wide, !down) -> !m
  return %y : !m
}

// CHECK-LABEL: @forward
// CHECK: return %{{[0-9]+}}, %{{[0-9]+}} : !tenon.tensor<f32[64, 8]>, !tenon.tensor<f32[64, 8]>
// CHECK-LABEL: @backward
// CHECK: %[[D:.*]] = tenon.matmul %arg4, %arg1
// CHECK-NEXT: tenon.map cos(%[[D]])
// CHECK: %[[A:.*]] = tenon.matmul %arg0, %arg1
// CHECK-NEXT: tenon.map cos(%[[A]])
