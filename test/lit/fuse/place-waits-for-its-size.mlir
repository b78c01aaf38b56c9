// RUN: tenon-opt --tenon-fuse %s | FileCheck %s
// The strides of the joined result have a size, so only a product that runs after that size has its
// value may write there. The buffer is as large as the limit allows.

!square = !tenon.tensor<f32[32, 32]>
!part = !tenon.tensor<f32[32, n]>
!joined = !tenon.tensor<f32[32, n + 64]>

func.func @main(%x: !square, %w: !square, %count: !tenon.tensor<i64[]>) -> !joined {
  %early = tenon.contract %x, %w depth [32] encoding <> : (!square, !square) -> !square
  tenon.size "n" = %count limit [32] : !tenon.tensor<i64[]>
  %late = tenon.contract %w, %x depth [32] encoding <> : (!square, !square) -> !square
  %part = tenon.slice %x starts [0, 0] steps [1, 1] : (!square) -> !part
  %y = tenon.concat %early, %late, %part axis 1 : (!square, !square, !part) -> !joined
  return %y : !joined
}

// CHECK-DAG: %[[Y:.*]] = tenon.buffer : !tenon.tensor<f32[32, 96]>
// CHECK-DAG: %[[EARLY:.*]] = tenon.buffer : !tenon.tensor<f32[32, 32]>
// CHECK: tenon.launch @{{.*}}(%arg0, %arg1, %[[EARLY]])
// CHECK: tenon.size "n"
// CHECK: tenon.launch @{{.*}}(%arg1, %arg0, %[[Y]]) offsets [0, 0, 32]
