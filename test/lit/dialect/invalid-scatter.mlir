// RUN: tenon-opt --split-input-file --verify-diagnostics %s
// What the verifier of tenon.scatter refuses.

!f32_3 = !tenon.tensor<f32[3]>
!i64_2 = !tenon.tensor<i64[2]>
!f32_2 = !tenon.tensor<f32[2]>

func.func @main(%x: !f32_3, %i: !i64_2, %u: !f32_2) {
  // expected-error @+1 {{cannot reduce with sub}}
  %a = tenon.scatter with sub %x[%i], %u axes [-1] : (!f32_3, !f32_2, !i64_2) -> !f32_3
  return
}

// -----

!f32_3 = !tenon.tensor<f32[3]>
!i64_2 = !tenon.tensor<i64[2]>
!f32_2 = !tenon.tensor<f32[2]>

func.func @main(%x: !f32_3, %i: !i64_2, %u: !f32_2) {
  // expected-error @+1 {{the updates are f32[3] but must be f32[2]}}
  %a = tenon.scatter %x[%i], %x axes [-1] : (!f32_3, !f32_3, !i64_2) -> !f32_3
  return
}

// -----

!f32_3 = !tenon.tensor<f32[3]>
!i64_2 = !tenon.tensor<i64[2]>
!f32_2 = !tenon.tensor<f32[2]>

func.func @main(%x: !f32_3, %i: !i64_2, %u: !f32_2) {
  // expected-error @+1 {{must be integers}}
  %a = tenon.scatter %x[%u], %u axes [-1] : (!f32_3, !f32_2, !f32_2) -> !f32_3
  return
}
