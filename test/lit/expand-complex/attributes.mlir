// RUN: tenon-opt --tenon-expand-complex %s | FileCheck %s --implicit-check-not=complex
// Every function is expanded, and keeps the names of its arguments and results.

!z = !tenon.tensor<complex64[2]>

func.func @forward(%z: !z {tenon.name = "z"}) -> (!z {tenon.name = "w"}) {
  return %z : !z
}

func.func @backward(%z: !z) -> !z {
  return %z : !z
}

// CHECK: @forward({{.*}}f32[2, 2]> {tenon.name = "z"}) -> ({{.*}}f32[2, 2]> {tenon.name = "w"})
// CHECK: @backward
