// RUN: tenon-opt --tenon-expand-complex %s | FileCheck %s --implicit-check-not=complex
// A magnitude does not square its parts.

!f64_4 = !tenon.tensor<f64[4]>
!complex128_4 = !tenon.tensor<complex128[4]>

func.func @main(%x: !f64_4, %y: !f64_4) -> !f64_4 {
  %z = tenon.map complex(%x, %y) : (!f64_4, !f64_4) -> !complex128_4
  %a = tenon.map abs(%z) : (!complex128_4) -> !f64_4
  return %a : !f64_4
}

// CHECK: tenon.map hypot(%arg0, %arg1)
