// RUN: tenon-opt --tenon-fuse %s | FileCheck %s \
// RUN:   --implicit-check-not=tenon.launch --implicit-check-not=tenon.buffer
// A concat between maps cuts their loop, and is never stored.

!f32_nx1 = !tenon.tensor<f32[n, 1]>
!f32_nx2 = !tenon.tensor<f32[n, 2]>
!f32_nx3 = !tenon.tensor<f32[n, 3]>

func.func @main(%x: !f32_nx2, %z: !f32_nx1) -> !f32_nx3 {
  %a = tenon.map neg(%x) : (!f32_nx2) -> !f32_nx2
  %c = tenon.concat %a, %z axis 1 : (!f32_nx2, !f32_nx1) -> !f32_nx3
  %y = tenon.map exp(%c) : (!f32_nx3) -> !f32_nx3
  return %y : !f32_nx3
}

// CHECK: %[[Y:.*]] = tenon.buffer
// CHECK: tenon.launch @kernel0(%arg0, %arg1, %[[Y]])
// CHECK: tenon.concat
