// RUN: tenon-opt %s --tenon-attach-target=cpu=x86-64-v3 --tenon-pipeline --tenon-emit-loops \
// RUN:   | FileCheck %s --implicit-check-not=arith.select
// Each piece of a concat has a loop of its own, so no element is selected.

!f32_16384 = !tenon.tensor<f32[16384]>
!f32_8192 = !tenon.tensor<f32[8192]>

func.func @main(%arg0: !f32_8192, %arg1: !f32_8192) -> !f32_16384 {
  %0 = tenon.map neg(%arg0) : (!f32_8192) -> !f32_8192
  %1 = tenon.map sqrt(%arg1) : (!f32_8192) -> !f32_8192
  %2 = tenon.concat %0, %1 axis 0 : (!f32_8192, !f32_8192) -> !f32_16384
  return %2 : !f32_16384
}

// CHECK: scf.for
// CHECK: arith.negf
// CHECK: scf.for
// CHECK: sqrt
