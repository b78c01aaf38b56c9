// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// A scatter of no updates changes nothing.

!f32_3 = !tenon.tensor<f32[3]>
!i64_0 = !tenon.tensor<i64[0]>
!f32_0 = !tenon.tensor<f32[0]>

func.func @main(%x: !f32_3, %i: !i64_0, %u: !f32_0) -> !f32_3 {
  %a = tenon.scatter with add %x[%i], %u axes [-1] : (!f32_3, !f32_0, !i64_0) -> !f32_3
  return %a : !f32_3
}

// CHECK: return %arg0
