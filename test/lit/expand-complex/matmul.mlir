// RUN: tenon-opt --tenon-expand-complex %s | FileCheck %s --implicit-check-not=complex
// A complex matmul is four real ones.

!complex64_2x2 = !tenon.tensor<complex64[2, 2]>

func.func @main(%z: !complex64_2x2) -> !complex64_2x2 {
  %a = tenon.matmul %z, %z : (!complex64_2x2, !complex64_2x2) -> !complex64_2x2
  return %a : !complex64_2x2
}

// CHECK: tenon.matmul
// CHECK: tenon.matmul
// CHECK: tenon.map sub
// CHECK: tenon.matmul
// CHECK: tenon.matmul
// CHECK: tenon.map add
