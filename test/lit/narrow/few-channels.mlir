// RUN: tenon-opt --tenon-attach-target=cpu=avx512vnni --tenon-narrow-contractions %s | FileCheck %s
// Three channels by seven taps make six lanes with one more tap, but seven with one more channel.

!bytes = !tenon.tensor<u8[1, 20, 3]>
!input = !tenon.tensor<i32[1, 20, 3]>
!weights = !tenon.tensor<i8[7, 3, 16]>
!filter = !tenon.tensor<i32[7, 3, 16]>
!sums = !tenon.tensor<i32[1, 7, 16]>

func.func @main(%q: !bytes, %w: !weights) -> !sums {
  %x = tenon.map cast(%q) : (!bytes) -> !input
  %f = tenon.map cast(%w) : (!weights) -> !filter
  %y = tenon.conv %x, %f strides [2] dilations [1] groups 1 : (!input, !filter) -> !sums
  return %y : !sums
}

// CHECK: tenon.conv {{.*}} strides [6]
// CHECK-SAME: u8[1, 63, 1]>, !tenon.tensor<i8[24, 1, 16]
