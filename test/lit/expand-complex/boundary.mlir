// RUN: tenon-opt --tenon-expand-complex %s | FileCheck %s --implicit-check-not=complex
// Arguments are read by slices of a new last axis, and results written by one concat.

!complex64_n = !tenon.tensor<complex64[n]>

func.func @main(%z: !complex64_n) -> !complex64_n {
  %a = tenon.map conj(%z) : (!complex64_n) -> !complex64_n
  return %a : !complex64_n
}

// CHECK: @main(%arg0: !tenon.tensor<f32[n, 2]>) -> !tenon.tensor<f32[n, 2]>
// CHECK: tenon.slice %arg0 starts [0, 0]
// CHECK: tenon.slice %arg0 starts [0, 1]
// CHECK: tenon.map neg
// CHECK: tenon.concat {{.*}} axis 1
