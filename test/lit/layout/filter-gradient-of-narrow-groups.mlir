// RUN: tenon-opt --tenon-attach-target --tenon-band-filter-gradients %s | FileCheck %s
// Each image gives a gradient of the depthwise filter, and those are added up.

!image = !tenon.tensor<f32[1, n, 16, 16, 1, 32]>
!adjoint = !tenon.tensor<f32[n, 14, 14, 1, 1, 32]>
!filter = !tenon.tensor<f32[1, 1, 3, 3, 1, 32]>

// CHECK: %[[EACH:.*]] = tenon.contract {{.*}} depth [1, 14, 14, 1, 1] {{.*}} -> !tenon.tensor<f32[n, 1, 3, 3, 1, 32]>
// CHECK: tenon.reduce add %[[EACH]]
func.func @main(%x: !image, %dy: !adjoint) -> !filter {
  %dw = tenon.conv %x, %dy strides [1, 1, 1, 1] dilations [1, 1, 1, 1] groups 32 : (!image, !adjoint) -> !filter
  return %dw : !filter
}
