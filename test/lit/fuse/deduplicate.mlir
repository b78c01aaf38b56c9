// RUN: tenon-opt --tenon-fuse %s | FileCheck %s \
// RUN:   --implicit-check-not=tenon.launch --implicit-check-not=tenon.buffer
// Layers that differ only in their weights share one kernel.

!f32_2x2 = !tenon.tensor<f32[2, 2]>

func.func @main(%x: !f32_2x2) -> !f32_2x2 {
  %v = tenon.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32> -> !f32_2x2
  %w = tenon.constant dense<[[5.0, 6.0], [7.0, 8.0]]> : tensor<2x2xf32> -> !f32_2x2
  %h = tenon.contract %x, %v depth [2] encoding <> : (!f32_2x2, !f32_2x2) -> !f32_2x2
  %y = tenon.contract %h, %w depth [2] encoding <> : (!f32_2x2, !f32_2x2) -> !f32_2x2
  return %y : !f32_2x2
}

// CHECK-COUNT-2: tenon.buffer
// CHECK-COUNT-2: tenon.launch @kernel0
// CHECK: func private @kernel0
// CHECK-NOT: func private
