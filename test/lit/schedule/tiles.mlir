// RUN: tenon-opt %s --tenon-attach-target=cpu=avx2,avx512 --tenon-pipeline=to=schedule | FileCheck %s
// Each variant gets tiles that fit its registers, and a second set for the calls that have few rows.

!x = !tenon.tensor<f32[rows, 512]>
!w = !tenon.tensor<f32[512, 512]>

func.func @main(%x: !x, %w: !w) -> !x {
  %y = tenon.matmul %x, %w : (!x, !w) -> !x
  return %y : !x
}

// CHECK: tenon.contract
// CHECK-SAME: <variant = "avx512", kernel = #{{[a-z_0-9]+}}, rows = 5, vectors = 5
// CHECK-SAME: <variant = "avx512", up_to_rows = 2, kernel = #{{[a-z_0-9]+}}, rows = 1
// CHECK-SAME: <variant = "avx2", kernel = #{{[a-z_0-9]+}}, rows = 6, vectors = 2
// CHECK-SAME: <variant = "avx2", up_to_rows = 2, kernel = #{{[a-z_0-9]+}}, rows = 1
