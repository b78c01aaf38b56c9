// RUN: tenon-opt %s --tenon-attach-target=device=opencl --tenon-pipeline --tenon-print-sources -o /dev/null \
// RUN:   | FileCheck %s
// The zeros around a convolution's result are more workgroups of the dispatch that computes it.

!f32 = !tenon.tensor<f32[]>
!f32_1x10x10x16 = !tenon.tensor<f32[1, 10, 10, 16]>
!f32_1x1x16x16 = !tenon.tensor<f32[1, 1, 16, 16]>
!f32_1x8x8x16 = !tenon.tensor<f32[1, 8, 8, 16]>

func.func @main(%arg0: !f32_1x8x8x16, %arg1: !f32_1x1x16x16) -> !f32_1x10x10x16 {
  %0 = tenon.constant weight "zero" dense<0.000000e+00> : tensor<f32> -> !f32
  %1 = tenon.conv %arg0, %arg1 strides [1, 1] dilations [1, 1] groups 1 : (!f32_1x8x8x16, !f32_1x1x16x16) -> !f32_1x8x8x16
  %2 = tenon.pad %1, %0 low [0, 1, 1, 0] high [0, 1, 1, 0] : (!f32_1x8x8x16, !f32) -> !f32_1x10x10x16
  return %2 : !f32_1x10x10x16
}

// CHECK: kernel __attribute__
// CHECK: barrier
// CHECK: = (float4)(0.0f, 0.0f, 0.0f, 0.0f);
// CHECK-NOT: kernel __attribute__
