// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// The power 0.5 is a square root but for -0 and minus infinity.

!f32 = !tenon.tensor<f32[]>

func.func @main(%x: !f32) -> !f32 {
  %e = tenon.constant dense<0.5> : tensor<f32> -> !f32
  %a = tenon.map pow(%x, %e) : (!f32, !f32) -> !f32
  return %a : !f32
}

// CHECK: = tenon.constant dense<0xFF800000>
// CHECK: = tenon.map eq
// CHECK: = tenon.map sqrt
// CHECK: = tenon.map abs
// CHECK: = tenon.constant dense<0x7F800000>
// CHECK: = tenon.map select
