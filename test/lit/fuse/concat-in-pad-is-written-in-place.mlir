// RUN: tenon-opt --tenon-fuse %s | FileCheck %s
// Both products go straight into the padded result, and the pad's kernel writes only its border.

!x = !tenon.tensor<f32[8, 32]>
!w = !tenon.tensor<f32[32, 32]>
!joined = !tenon.tensor<f32[8, 64]>
!padded = !tenon.tensor<f32[10, 64]>
!f32 = !tenon.tensor<f32[]>

func.func @main(%x: !x, %v: !w, %w: !w) -> !padded {
  %a = tenon.contract %x, %v depth [32] encoding <> : (!x, !w) -> !x
  %b = tenon.contract %x, %w depth [32] encoding <> : (!x, !w) -> !x
  %c = tenon.concat %a, %b axis 1 : (!x, !x) -> !joined
  %zero = tenon.constant dense<0.0> : tensor<f32> -> !f32
  %y = tenon.pad %c, %zero low [1, 0] high [1, 0] : (!joined, !f32) -> !padded
  return %y : !padded
}

// CHECK: %[[Y:[0-9]+]] = tenon.buffer
// CHECK-NOT: tenon.buffer
// CHECK: tenon.launch {{.*}}, %[[Y]]) offsets [0, 0, 64]
// CHECK: tenon.launch {{.*}}, %[[Y]]) offsets [0, 0, 96]
// CHECK-NOT: tenon.concat
