// RUN: tenon-opt %s --tenon-attach-target='target=arm-none-eabihf cpu=cortex-m4' --tenon-lay-out-for-cpu \
// RUN:   | FileCheck %s --implicit-check-not=tenon.pad
// The depth of 3 is filled up to the 4 bytes of a word, and the padding is never stored.

func.func @main(%x: !tenon.tensor<i8[1, 9, 1]>) -> !tenon.tensor<i32[1, 9, 2]> {
  %zero = tenon.constant dense<-3> : tensor<i8> -> !tenon.tensor<i8[]>
  %w = tenon.constant dense<[[[1, 2]], [[3, 4]], [[5, 6]]]> : tensor<3x1x2xi8> -> !tenon.tensor<i8[3, 1, 2]>
  %p = tenon.pad %x, %zero low [0, 2, 0] high [0, 0, 0]
      : (!tenon.tensor<i8[1, 9, 1]>, !tenon.tensor<i8[]>) -> !tenon.tensor<i8[1, 11, 1]>
  %y = tenon.conv %p, %w strides [1] dilations [1] groups 1
      : (!tenon.tensor<i8[1, 11, 1]>, !tenon.tensor<i8[3, 1, 2]>) -> !tenon.tensor<i32[1, 9, 2]>
  return %y : !tenon.tensor<i32[1, 9, 2]>
}

// CHECK: tenon.constant dense<{{\[+}}1, 3, 5, 0], [2, 4, 6, 0]
// CHECK: tenon.contract %arg0, {{.*}} encoding <panel = 2, lane_depth = 4>
// CHECK-SAME: stream = #tenon.stream<padding = [2, 0], fill = 253>
