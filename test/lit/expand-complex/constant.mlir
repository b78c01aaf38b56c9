// RUN: tenon-opt --tenon-expand-complex %s | FileCheck %s --implicit-check-not=complex
// A constant keeps its bytes.

!f32_2 = !tenon.tensor<f32[2]>
!complex64_2 = !tenon.tensor<complex64[2]>

func.func @main() -> !f32_2 {
  %a = tenon.constant dense<[(1.0, 2.0), (3.0, 4.0)]> : tensor<2xcomplex<f32>> -> !complex64_2
  %b = tenon.map imag(%a) : (!complex64_2) -> !f32_2
  return %b : !f32_2
}

// CHECK: tenon.constant dense<{{.*}}1.000000e+00, 2.000000e+00], [3.000000e+00, 4.000000e+00]
// CHECK: tenon.slice %0 starts [0, 1]
