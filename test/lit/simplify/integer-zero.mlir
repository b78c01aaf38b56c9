// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// For integers, 0 is the identity of a sum and absorbs a product.

!i32 = !tenon.tensor<i32[]>

func.func @main(%x: !i32) -> (!i32, !i32) {
  %zero = tenon.constant dense<0> : tensor<i32> -> !i32
  %a = tenon.map add(%x, %zero) : (!i32, !i32) -> !i32
  %b = tenon.map mul(%x, %zero) : (!i32, !i32) -> !i32
  return %a, %b : !i32, !i32
}

// CHECK: = tenon.constant
// CHECK: return %arg0, %0
