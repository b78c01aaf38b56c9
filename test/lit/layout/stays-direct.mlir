// RUN: %python -c "import sys; print(open(sys.argv[1]).read().replace('WEIGHT' + 'S', '9a99993e333333bfcdcccc3d' * 12288))" %s > %t.mlir
// RUN: tenon-opt --tenon-attach-target --tenon-apply-winograd %t.mlir | FileCheck %s --implicit-check-not=winograd

!x = !tenon.tensor<f32[1, 30, 30, 64]>
!y = !tenon.tensor<f32[1, 28, 28, 64]>
!w = !tenon.tensor<f32[3, 3, 64, 64]>

// CHECK-LABEL: @infinite_weights
func.func @infinite_weights(%x: !x) -> !y {
  %w = tenon.constant dense<0x7F800000> : tensor<3x3x64x64xf32> -> !w
  %y = tenon.conv %x, %w strides [1, 1] dilations [1, 1] groups 1 : (!x, !w) -> !y
  return %y : !y
}

!patch = !tenon.tensor<f32[1, 4, 4, 64]>
!few = !tenon.tensor<f32[1, 2, 2, 64]>

// CHECK-LABEL: @bound_by_reading_weights
func.func @bound_by_reading_weights(%x: !patch) -> !few {
  %w = tenon.constant dense<"0xWEIGHTS"> : tensor<3x3x64x64xf32> -> !w
  %y = tenon.conv %x, %w strides [1, 1] dilations [1, 1] groups 1 : (!patch, !w) -> !few
  return %y : !few
}
