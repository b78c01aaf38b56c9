// RUN: tenon-opt --tenon-attach-target --tenon-lay-out-for-cpu %s | FileCheck %s --implicit-check-not=tenon.copy --implicit-check-not=tenon.contract
// With one filter in each group, vectors must run across groups, as a plain loop has them.

!f32_1x7x16 = !tenon.tensor<f32[1, 7, 16]>
!f32_1x9x16 = !tenon.tensor<f32[1, 9, 16]>
!f32_3x1x16 = !tenon.tensor<f32[3, 1, 16]>

func.func @main(%x: !f32_1x9x16, %w: !f32_3x1x16) -> !f32_1x7x16 {
  %y = tenon.conv %x, %w strides [1] dilations [1] groups 16 : (!f32_1x9x16, !f32_3x1x16) -> !f32_1x7x16
  return %y : !f32_1x7x16
}

// CHECK: tenon.conv %arg0, %arg1
