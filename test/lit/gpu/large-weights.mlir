// RUN: tenon-opt --tenon-attach-target=device=opencl --tenon-lay-out-for-gpu=binding-bytes=16 --split-input-file %s | FileCheck %s

!table = !tenon.tensor<i32[2, 3]>
!ids = !tenon.tensor<i64[n, 3]>
!rows = !tenon.tensor<i32[n, 3]>

// CHECK-LABEL: @gather_by_columns
// CHECK: %[[LEFT:.*]] = tenon.constant dense<{{\[}}[1, 2], [4, 5]]>
// CHECK: %[[A:.*]] = tenon.gather %[[LEFT]]{{.*}} -> !tenon.tensor<i32[n, 2]>
// CHECK: %[[RIGHT:.*]] = tenon.constant dense<{{\[}}[3], [6]]>
// CHECK: %[[B:.*]] = tenon.gather %[[RIGHT]]{{.*}} -> !tenon.tensor<i32[n, 1]>
// CHECK: tenon.concat %[[A]], %[[B]] axis 1
func.func @gather_by_columns(%ids: !ids) -> !rows {
  %table = tenon.constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi32> -> !table
  %rows = tenon.gather %table[%ids] axes [-1, 1] : (!table, !ids) -> !rows
  return %rows : !rows
}

// -----

!w = !tenon.tensor<i32[3, 2]>
!x = !tenon.tensor<i32[2, n]>
!y = !tenon.tensor<i32[3, n]>

// CHECK-LABEL: @left_operand_by_rows
// CHECK: tenon.constant dense<{{\[}}[1, 2], [3, 4]]>
// CHECK: tenon.constant dense<{{\[}}[5, 6]]>
// CHECK: tenon.concat {{.*}} axis 0
func.func @left_operand_by_rows(%x: !x) -> !y {
  %w = tenon.constant dense<[[1, 2], [3, 4], [5, 6]]> : tensor<3x2xi32> -> !w
  %y = tenon.matmul %w, %x : (!w, !x) -> !y
  return %y : !y
}

// -----

!x = !tenon.tensor<i32[1, n, 2]>
!filter = !tenon.tensor<i32[1, 2, 3]>
!y = !tenon.tensor<i32[1, n, 3]>

// CHECK-LABEL: @convolution_by_filters
// CHECK: tenon.conv {{.*}} -> !tenon.tensor<i32[1, n, 2]>
// CHECK: tenon.conv {{.*}} -> !tenon.tensor<i32[1, n, 1]>
// CHECK: tenon.concat {{.*}} axis 2
func.func @convolution_by_filters(%x: !x) -> !y {
  %filter = tenon.constant dense<[[[1, 2, 3], [4, 5, 6]]]> : tensor<1x2x3xi32> -> !filter
  %y = tenon.conv %x, %filter strides [1] dilations [1] groups 1 : (!x, !filter) -> !y
  return %y : !y
}

// -----

!bytes = !tenon.tensor<i8[3, 2]>
!scale = !tenon.tensor<f32[3, 1]>
!w = !tenon.tensor<f32[3, 2]>
!x = !tenon.tensor<f32[n, 2]>
!y = !tenon.tensor<f32[n, 3]>

// The bytes fit, but the floats that they stand for would not.
// CHECK-LABEL: @dequantized_in_parts
// CHECK-NOT: f32[3, 2]
// CHECK: tenon.slice {{.*}} starts [0, 0] {{.*}} -> !tenon.tensor<i8[2, 2]>
// CHECK: tenon.slice {{.*}} starts [0, 0] {{.*}} -> !tenon.tensor<f32[2, 1]>
// CHECK: tenon.matmul {{.*}} -> !tenon.tensor<f32[n, 2]>
// CHECK: tenon.slice {{.*}} starts [2, 0] {{.*}} -> !tenon.tensor<i8[1, 2]>
// CHECK: tenon.slice {{.*}} starts [2, 0] {{.*}} -> !tenon.tensor<f32[1, 1]>
// CHECK: tenon.matmul {{.*}} -> !tenon.tensor<f32[n, 1]>
func.func @dequantized_in_parts(%x: !x) -> !y {
  %bytes = tenon.constant dense<[[1, 2], [3, 4], [5, 6]]> : tensor<3x2xi8> -> !bytes
  %scale = tenon.constant dense<[[1.0], [2.0], [3.0]]> : tensor<3x1xf32> -> !scale
  %floats = tenon.map cast(%bytes) : (!bytes) -> !w
  %scales = tenon.broadcast %scale : (!scale) -> !w
  %w = tenon.map mul(%floats, %scales) : (!w, !w) -> !w
  %t = tenon.transpose %w [1, 0] : (!w) -> !tenon.tensor<f32[2, 3]>
  %y = tenon.matmul %x, %t : (!x, !tenon.tensor<f32[2, 3]>) -> !y
  return %y : !y
}

// -----

!w = !tenon.tensor<i32[5]>
!part = !tenon.tensor<i32[4]>

// CHECK-LABEL: @a_part_that_fits
// CHECK-NEXT: tenon.constant dense<[2, 3, 4, 5]>
func.func @a_part_that_fits(%x: !part) -> !part {
  %w = tenon.constant dense<[1, 2, 3, 4, 5]> : tensor<5xi32> -> !w
  %part = tenon.slice %w starts [1] steps [1] : (!w) -> !part
  %y = tenon.map add(%x, %part) : (!part, !part) -> !part
  return %y : !part
}

// -----

!w = !tenon.tensor<i32[2, 2]>
!x = !tenon.tensor<i32[3, 2]>

// CHECK-LABEL: @a_weight_at_the_limit_and_an_input_past_it
// CHECK-NOT: tenon.concat
func.func @a_weight_at_the_limit_and_an_input_past_it(%x: !x) -> !x {
  %w = tenon.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi32> -> !w
  %y = tenon.matmul %x, %w : (!x, !w) -> !x
  return %y : !x
}
