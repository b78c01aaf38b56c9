// RUN: tenon-opt --tenon-attach-target --tenon-lay-out-for-cpu %s | FileCheck %s
// A depth axis that merges two distant ones would need a division in the innermost loop.

!f32_15x16 = !tenon.tensor<f32[15, 16]>
!f32_3x8x5 = !tenon.tensor<f32[3, 8, 5]>
!f32_8x15 = !tenon.tensor<f32[8, 15]>
!f32_8x16 = !tenon.tensor<f32[8, 16]>
!f32_8x3x5 = !tenon.tensor<f32[8, 3, 5]>

func.func @main(%a: !f32_3x8x5, %w: !f32_15x16) -> !f32_8x16 {
  %t = tenon.transpose %a [1, 0, 2] : (!f32_3x8x5) -> !f32_8x3x5
  %x = tenon.reshape %t : (!f32_8x3x5) -> !f32_8x15
  %y = tenon.matmul %x, %w : (!f32_8x15, !f32_15x16) -> !f32_8x16
  return %y : !f32_8x16
}

// CHECK: %[[X:[0-9]+]] = tenon.copy {{.*}}f32[8, 15]
// CHECK: tenon.contract %[[X]], %arg1 depth
