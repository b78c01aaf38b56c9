// RUN: tenon-opt --tenon-fuse %s | FileCheck %s \
// RUN:   --implicit-check-not=tenon.launch --implicit-check-not=tenon.buffer
// A reduction takes in the maps before and after it.

!f32_32x1 = !tenon.tensor<f32[32, 1]>
!f32_32x32 = !tenon.tensor<f32[32, 32]>

func.func @main(%x: !f32_32x32) -> !f32_32x1 {
  %a = tenon.map mul(%x, %x) : (!f32_32x32, !f32_32x32) -> !f32_32x32
  %s = tenon.reduce add %a axes [1] : (!f32_32x32) -> !f32_32x1
  %y = tenon.map sqrt(%s) : (!f32_32x1) -> !f32_32x1
  return %y : !f32_32x1
}

// CHECK: tenon.buffer
// CHECK: tenon.launch
// CHECK-LABEL: func private @kernel0
// CHECK-NEXT: tenon.map mul
// CHECK-NEXT: tenon.reduce add
// CHECK-NEXT: tenon.map sqrt
