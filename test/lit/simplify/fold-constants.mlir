// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// Ops on constants are evaluated, by the semantics of run time.

!i32_2 = !tenon.tensor<i32[2]>

func.func @main() -> !i32_2 {
  %a = tenon.constant dense<[7, -7]> : tensor<2xi32> -> !i32_2
  %b = tenon.constant dense<[0, 2]> : tensor<2xi32> -> !i32_2
  %c = tenon.map div(%a, %b) : (!i32_2, !i32_2) -> !i32_2
  return %c : !i32_2
}

// CHECK: = tenon.constant dense<[0, -3]>
