// RUN: tenon-opt --tenon-fuse %s | FileCheck %s \
// RUN:   --implicit-check-not=tenon.launch --implicit-check-not=tenon.buffer
// Views between two maps are index maps in one kernel.

!f32_3x4 = !tenon.tensor<f32[3, 4]>
!f32_4x6 = !tenon.tensor<f32[4, 6]>
!f32_6x4 = !tenon.tensor<f32[6, 4]>

func.func @main(%x: !f32_4x6) -> !f32_3x4 {
  %a = tenon.map exp(%x) : (!f32_4x6) -> !f32_4x6
  %t = tenon.transpose %a [1, 0] : (!f32_4x6) -> !f32_6x4
  %s = tenon.slice %t starts [5, 0] steps [-2, 1] : (!f32_6x4) -> !f32_3x4
  %y = tenon.map neg(%s) : (!f32_3x4) -> !f32_3x4
  return %y : !f32_3x4
}

// CHECK: tenon.buffer : !tenon.tensor<f32[3, 4]>
// CHECK: tenon.launch
// CHECK-LABEL: func private @kernel0
// CHECK-NEXT: tenon.map exp
// CHECK-NEXT: tenon.transpose
// CHECK-NEXT: tenon.slice
// CHECK-NEXT: tenon.map neg
