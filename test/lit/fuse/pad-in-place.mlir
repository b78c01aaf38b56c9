// RUN: tenon-opt --tenon-fuse %s | FileCheck %s \
// RUN:   --implicit-check-not=tenon.launch --implicit-check-not=tenon.buffer
// A product writes the inside of its padding, and the pad's kernel only the border.

!f32 = !tenon.tensor<f32[]>
!f32_32x32 = !tenon.tensor<f32[32, 32]>
!f32_34x34 = !tenon.tensor<f32[34, 34]>

func.func @main(%x: !f32_32x32, %fill: !f32) -> !f32_34x34 {
  %a = tenon.contract %x, %x depth [32] encoding <> : (!f32_32x32, !f32_32x32) -> !f32_32x32
  %y = tenon.pad %a, %fill low [1, 1] high [1, 1] : (!f32_32x32, !f32) -> !f32_34x34
  return %y : !f32_34x34
}

// CHECK: %[[Y:.*]] = tenon.buffer
// CHECK: tenon.launch @kernel0(%arg0, %[[Y]]) offsets [0, 35]
// CHECK: tenon.launch @kernel1(%arg1, %[[Y]]) offsets [0, 0]
// CHECK: %[[HOLE:.*]] = tenon.hole
// CHECK: tenon.pad %[[HOLE]]
