// RUN: tenon-opt %s | tenon-opt | FileCheck %s
// Every graph op prints in a form that parses back.

!f32_1xnx2 = !tenon.tensor<f32[1, n, 2]>
!f32_1x2x2 = !tenon.tensor<f32[1, 2, 2]>
!f32 = !tenon.tensor<f32[]>
!i64_1 = !tenon.tensor<i64[1]>
!i64_1xnx2 = !tenon.tensor<i64[1, n, 2]>
!f32_1x2xn = !tenon.tensor<f32[1, 2, n]>
!f32_3xnx2 = !tenon.tensor<f32[3, n, 2]>
!f32_4xnx2 = !tenon.tensor<f32[4, n, 2]>
!f32_1x1x1 = !tenon.tensor<f32[1, 1, 1]>
!f32_1xnx1 = !tenon.tensor<f32[1, n, 1]>
!f32_1xnxn = !tenon.tensor<f32[1, n, n]>

func.func @main(%x: !f32_1xnx2, %w: !f32_1x2x2) -> !f32_1xnx2 {
  tenon.require [8 - n] "{0} is too long" [n]
  %fill = tenon.constant dense<0.5> : tensor<f32> -> !f32
  %d = tenon.dims [n + 1] : !i64_1
  %i = tenon.iota 1 : !i64_1xnx2
  %a = tenon.map atan2(%x, %x) : (!f32_1xnx2, !f32_1xnx2) -> !f32_1xnx2
  %r = tenon.reshape %a : (!f32_1xnx2) -> !tenon.tensor<f32[2*n]>
  %t = tenon.transpose %x [0, 2, 1] : (!f32_1xnx2) -> !f32_1x2xn
  %s = tenon.slice %x starts [0, 0, 1] steps [1, 1, -1] : (!f32_1xnx2) -> !f32_1xnx2
  %b = tenon.broadcast %x : (!f32_1xnx2) -> !f32_3xnx2
  %c = tenon.concat %x, %b axis 0 : (!f32_1xnx2, !f32_3xnx2) -> !f32_4xnx2
  %p = tenon.pad %r, %fill low [1] high [n] : (!tenon.tensor<f32[2*n]>, !f32) -> !tenon.tensor<f32[3*n + 1]>
  %g = tenon.gather %x[%i] axes [0, -1, 2] : (!f32_1xnx2, !i64_1xnx2) -> !f32_1xnx2
  %u = tenon.reduce min %x axes [1, 2] : (!f32_1xnx2) -> !f32_1x1x1
  %o = tenon.pool max %x window [1, 1, 2] strides [1, 1, 1] dilations [1, 1, 1] : (!f32_1xnx2) -> !f32_1xnx1
  %l = tenon.softmax log %x axis 2 : (!f32_1xnx2) -> !f32_1xnx2
  %z = tenon.normalize centered %x axes [2] epsilon 0.5 : (!f32_1xnx2) -> !f32_1xnx2
  %m = tenon.matmul %x, %t : (!f32_1xnx2, !f32_1x2xn) -> !f32_1xnxn
  %v = tenon.conv %x, %w strides [1] dilations [1] groups 1 : (!f32_1xnx2, !f32_1x2x2) -> !f32_1xnx2
  return %v : !f32_1xnx2
}

// CHECK: tenon.require [-n + 8] "{0} is too long" [n]
// CHECK: tenon.constant dense<5.000000e-01>
// CHECK: tenon.dims [n + 1]
// CHECK: tenon.iota 1
// CHECK: tenon.map atan2(%arg0, %arg0)
// CHECK: tenon.reshape
// CHECK: tenon.transpose %arg0 [0, 2, 1]
// CHECK: tenon.slice %arg0 starts [0, 0, 1] steps [1, 1, -1]
// CHECK: tenon.broadcast
// CHECK: tenon.concat {{.*}} axis 0
// CHECK: tenon.pad {{.*}} low [1] high [n]
// CHECK: tenon.gather %arg0[%2] axes [0, -1, 2]
// CHECK: tenon.reduce min %arg0 axes [1, 2]
// CHECK: tenon.pool max %arg0 window [1, 1, 2]
// CHECK: tenon.softmax log %arg0 axis 2
// CHECK: tenon.normalize centered %arg0 axes [2] epsilon 5.000000e-01
// CHECK: tenon.matmul
// CHECK: tenon.conv %arg0, %arg1 strides [1] dilations [1] groups 1
