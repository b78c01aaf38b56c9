// RUN: %python -c "import sys; print(open(sys.argv[1]).read().replace('WEIGHT' + 'S', '9a99993e333333bfcdcccc3d' * 12288))" %s > %t.mlir
// RUN: tenon-opt --tenon-attach-target --tenon-apply-winograd %t.mlir | FileCheck %s
// The padding in front grows to whole tiles, and the last tile reaches past the result.

!x = !tenon.tensor<f32[1, 30, 30, 64]>
!padded = !tenon.tensor<f32[1, 32, 32, 64]>
!w = !tenon.tensor<f32[3, 3, 64, 64]>
!f32 = !tenon.tensor<f32[]>

func.func @main(%x: !x) -> !x {
  %w = tenon.constant dense<"0xWEIGHTS"> : tensor<3x3x64x64xf32> -> !w
  %zero = tenon.constant dense<0.0> : tensor<f32> -> !f32
  %p = tenon.pad %x, %zero low [0, 1, 1, 0] high [0, 1, 1, 0] : (!x, !f32) -> !padded
  %y = tenon.conv %p, %w strides [1, 1] dilations [1, 1] groups 1 : (!padded, !w) -> !x
  return %y : !x
}

// CHECK: %[[P:[0-9]+]] = tenon.pad %arg0, {{.*}} low [0, 1, 1, 0] high [0, 3, 3, 0]
// CHECK: tenon.winograd_input %[[P]] window [3, 3] tile [4, 4] {{.*}} -> {{.*}}f32[36, 1, 8, 8, 64]
// CHECK: %[[M:[0-9]+]] = tenon.contract
// CHECK: tenon.winograd_output %[[M]]{{.*}} -> {{.*}}f32[1, 30, 30, 64]
