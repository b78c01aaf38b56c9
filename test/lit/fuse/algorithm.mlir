// RUN: tenon-opt --tenon-fuse %s | FileCheck %s
// An algorithm is a launch of its own on dense operands, with the scratch that it asks for.

!t = !tenon.tensor<f32[8, 3]>
!u = !tenon.tensor<f32[3, 8]>
// CHECK-LABEL: @main
// CHECK: tenon.launch @kernel0(%arg0, %[[KEYS:[0-9]+]])
// CHECK: tenon.launch @kernel1(%[[KEYS]], %{{[0-9]+}}) scratch(%{{[0-9]+}} : !tenon.tensor<u8[
// CHECK: tenon.launch @kernel2(%arg0, %{{[0-9]+}}) offsets
func.func @main(%x: !t) -> (!tenon.tensor<i32[3, 2]>, !t) {
  %keys = tenon.transpose %x [1, 0] : (!t) -> !u
  %best = tenon.sort largest %keys : (!u) -> !tenon.tensor<i32[3, 2]>
  %sums = tenon.scan add %x axis 0 : (!t) -> !t
  return %best, %sums : !tenon.tensor<i32[3, 2]>, !t
}
