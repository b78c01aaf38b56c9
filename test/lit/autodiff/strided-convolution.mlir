// RUN: tenon-opt --tenon-differentiate=grad=x %s | FileCheck %s
// The three taps divide between the two phases of the stride, so no zero is multiplied.

!x = !tenon.tensor<f32[1, 9, 4]>
!w = !tenon.tensor<f32[3, 4, 8]>
!y = !tenon.tensor<f32[1, 4, 8]>

func.func @main(%x: !x {tenon.name = "x"}, %w: !w) -> !y {
  %y = tenon.conv %x, %w strides [2] dilations [1] groups 1 : (!x, !w) -> !y
  return %y : !y
}

// CHECK-LABEL: @backward
// CHECK: tenon.conv {{.*}} strides [1] {{.*}}, !tenon.tensor<f32[2, 8, 4]>)
// CHECK: tenon.conv {{.*}} strides [1] {{.*}}, !tenon.tensor<f32[1, 8, 4]>)
// CHECK-NOT: tenon.conv
