// RUN: tenon-opt --tenon-attach-target --tenon-lay-out-for-cpu %s | FileCheck %s
// A tile loads whole vectors from the rows of the right-hand side. Its kernel transposes a matrix
// itself, unless that is too shallow to move in blocks.

!f32_24x24 = !tenon.tensor<f32[24, 24]>

// CHECK-LABEL: @deep
// CHECK: %[[W:[0-9]+]] = tenon.transpose
// CHECK-NEXT: tenon.contract %arg0, %[[W]] depth
func.func @deep(%x: !f32_24x24) -> !f32_24x24 {
  %w = tenon.transpose %x [1, 0] : (!f32_24x24) -> !f32_24x24
  %y = tenon.matmul %x, %w : (!f32_24x24, !f32_24x24) -> !f32_24x24
  return %y : !f32_24x24
}

!f32_24x6 = !tenon.tensor<f32[24, 6]>
!f32_6x24 = !tenon.tensor<f32[6, 24]>

// CHECK-LABEL: @shallow
// CHECK: %[[W:[0-9]+]] = tenon.copy
// CHECK: tenon.contract %arg0, %[[W]] depth
func.func @shallow(%x: !f32_24x6) -> !f32_24x24 {
  %w = tenon.transpose %x [1, 0] : (!f32_24x6) -> !f32_6x24
  %y = tenon.matmul %x, %w : (!f32_24x6, !f32_6x24) -> !f32_24x24
  return %y : !f32_24x24
}
