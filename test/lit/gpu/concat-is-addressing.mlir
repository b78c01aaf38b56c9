// RUN: tenon-opt %s --tenon-attach-target=device=opencl --tenon-pipeline \
// RUN:   | sed -n '/module @shaders/,$p' \
// RUN:   | FileCheck %s --implicit-check-not=arith.select --implicit-check-not=func.func
// The pieces of a concat are workgroups of one dispatch, and no element is selected.

!f32_12288 = !tenon.tensor<f32[12288]>
!f32_4096 = !tenon.tensor<f32[4096]>
!f32_8192 = !tenon.tensor<f32[8192]>

func.func @main(%arg0: !f32_8192, %arg1: !f32_4096) -> !f32_12288 {
  %0 = tenon.map neg(%arg0) : (!f32_8192) -> !f32_8192
  %1 = tenon.map sqrt(%arg1) : (!f32_4096) -> !f32_4096
  %2 = tenon.concat %0, %1 axis 0 : (!f32_8192, !f32_4096) -> !f32_12288
  return %2 : !f32_12288
}

// CHECK: func.func
// CHECK: scf.if
// CHECK: arith.negf
// CHECK: scf.if
// CHECK: math.sqrt
