// RUN: tenon-opt %s --tenon-attach-target=device=opencl --tenon-pipeline=to=schedule | FileCheck %s
// A GPU gets the same contraction, and its launch gets dispatches of a shader.

!x = !tenon.tensor<f32[512, 512]>

func.func @main(%x: !x, %w: !x) -> !x {
  %y = tenon.matmul %x, %w : (!x, !x) -> !x
  return %y : !x
}

// CHECK: tenon.launch {{.*}}#tenon.dispatch<shader = 0
// CHECK: tenon.contract {{.*}}schedule = [#tenon.workgroup<
// CHECK: module @shaders
