// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// Views after a matmul move below the maps that follow.

!f32_nx3 = !tenon.tensor<f32[n, 3]>
!f32_3x4 = !tenon.tensor<f32[3, 4]>
!f32_2xnx2 = !tenon.tensor<f32[2, n, 2]>
!f32_nx4 = !tenon.tensor<f32[n, 4]>
!f32_nx2x2 = !tenon.tensor<f32[n, 2, 2]>

func.func @main(%x: !f32_nx3, %w: !f32_3x4, %y: !f32_2xnx2) -> !f32_2xnx2 {
  %m = tenon.matmul %x, %w : (!f32_nx3, !f32_3x4) -> !f32_nx4
  %r = tenon.reshape %m : (!f32_nx4) -> !f32_nx2x2
  %t = tenon.transpose %r [1, 0, 2] : (!f32_nx2x2) -> !f32_2xnx2
  %s = tenon.map sigmoid(%t) : (!f32_2xnx2) -> !f32_2xnx2
  %a = tenon.map mul(%t, %s) : (!f32_2xnx2, !f32_2xnx2) -> !f32_2xnx2
  %b = tenon.map add(%a, %y) : (!f32_2xnx2, !f32_2xnx2) -> !f32_2xnx2
  return %b : !f32_2xnx2
}

// CHECK: = tenon.matmul
// CHECK: = tenon.map sigmoid(%0)
// CHECK: = tenon.map mul(%0, %1)
// CHECK: = tenon.transpose %arg2
// CHECK: = tenon.reshape
// CHECK: = tenon.map add(%2,
// CHECK: = tenon.reshape
// CHECK: = tenon.transpose
