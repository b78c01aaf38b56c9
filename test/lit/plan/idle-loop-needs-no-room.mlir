// RUN: tenon-opt --tenon-plan-memory --tenon-check-memory-plan %s | FileCheck %s
// A buffer that only a loop uses has no bytes in a call in which that does not run.

!f32_8 = !tenon.tensor<f32[8]>

func.func @main(%x: !f32_8, %unused: !tenon.tensor<f32[n]>) -> !f32_8 {
  %inner = tenon.buffer : !f32_8
  %shared = tenon.buffer : !f32_8
  %y = tenon.buffer : !f32_8
  tenon.loop "t" count [floordiv(n, 96)] () : () -> () {
    tenon.launch @copy(%x, %inner) offsets [0, 0] : !f32_8, !f32_8
    tenon.launch @copy(%inner, %shared) offsets [0, 0] : !f32_8, !f32_8
    tenon.yield
  }
  tenon.launch @copy(%shared, %y) offsets [0, 0] : !f32_8, !f32_8
  return %y : !f32_8
}

func.func private @copy(%x: !f32_8) -> !f32_8 {
  return %x : !f32_8
}

// CHECK-DAG: tenon.buffer offset {{.*}} : !tenon.tensor<f32[min(floordiv(n, 96), 1), 8]>
// CHECK-DAG: tenon.buffer offset {{.*}} : !tenon.tensor<f32[8]>
