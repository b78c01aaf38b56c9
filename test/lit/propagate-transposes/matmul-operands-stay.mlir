// RUN: tenon-opt --tenon-propagate-transposes %s | FileCheck %s --implicit-check-not=tenon.transpose
// Transposes that have nothing to do with a convolution stay where they are.

!f32_3x4 = !tenon.tensor<f32[3, 4]>
!f32_3x3 = !tenon.tensor<f32[3, 3]>
!f32_4x3 = !tenon.tensor<f32[4, 3]>

func.func @main(%x: !f32_3x4) -> !f32_3x3 {
  %t = tenon.transpose %x [1, 0] : (!f32_3x4) -> !f32_4x3
  %e = tenon.map exp(%t) : (!f32_4x3) -> !f32_4x3
  %m = tenon.matmul %x, %e : (!f32_3x4, !f32_4x3) -> !f32_3x3
  return %m : !f32_3x3
}

// CHECK: = tenon.transpose
// CHECK: = tenon.map exp
// CHECK: = tenon.matmul
