// RUN: tenon-opt --tenon-fuse %s | FileCheck %s \
// RUN:   --implicit-check-not=tenon.launch --implicit-check-not=tenon.buffer
// Maps that branch from a product and meet again are its epilogue.

!f32_32x32 = !tenon.tensor<f32[32, 32]>

func.func @main(%x: !f32_32x32, %w: !f32_32x32) -> !f32_32x32 {
  %p = tenon.contract %x, %w depth [32] encoding <> : (!f32_32x32, !f32_32x32) -> !f32_32x32
  %a = tenon.map add(%p, %x) : (!f32_32x32, !f32_32x32) -> !f32_32x32
  %s = tenon.map sigmoid(%a) : (!f32_32x32) -> !f32_32x32
  %y = tenon.map mul(%a, %s) : (!f32_32x32, !f32_32x32) -> !f32_32x32
  return %y : !f32_32x32
}

// CHECK: tenon.buffer
// CHECK: tenon.launch
// CHECK-LABEL: func private @kernel0
// CHECK-NEXT: tenon.contract
// CHECK-NEXT: tenon.map add
// CHECK-NEXT: tenon.map sigmoid
// CHECK-NEXT: tenon.map mul
