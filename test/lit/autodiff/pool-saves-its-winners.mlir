// RUN: tenon-opt --tenon-differentiate=grad=x %s | FileCheck %s
// One byte for each window is all that remains of the pool's input.

!m = !tenon.tensor<f32[16, 16]>
!pooled = !tenon.tensor<f32[8, 8]>

func.func @main(%x: !m {tenon.name = "x"}) -> !pooled {
  %a = tenon.matmul %x, %x : (!m, !m) -> !m
  %y = tenon.pool max %a window [2, 2] strides [2, 2] dilations [1, 1] : (!m) -> !pooled
  return %y : !pooled
}

// CHECK-LABEL: @forward
// CHECK-SAME: {tenon.name = "output_0"}, !tenon.tensor<u8[8, 8]> {tenon.saved})
