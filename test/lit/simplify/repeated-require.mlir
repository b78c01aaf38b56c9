// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// A condition is checked once, where it first appears.

!f32_n = !tenon.tensor<f32[n]>

func.func @main(%x: !f32_n) -> !f32_n {
  tenon.require [8 - n] "first" []
  tenon.require [8 - n] "second" []
  tenon.require [8 - n, n - 1] "third" []
  return %x : !f32_n
}

// CHECK: tenon.require [-n + 8] "first"{{.*[[:space:]]+}}tenon.require [n - 1] "third"
