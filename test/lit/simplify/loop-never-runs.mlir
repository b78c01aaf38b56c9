// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// A loop of no iterations gives its initial values and empty stacks.

!f = !tenon.tensor<f32[2]>
!none = !tenon.tensor<f32[0, 2]>

func.func @main(%x: !f) -> (!f, !none) {
  %last, %all = tenon.loop "t" count [0] (%x) : (!f) -> (!f, !none) {
  ^bb0(%state: !f):
    %next = tenon.map sin(%state) : (!f) -> !f
    tenon.yield %next, %next : !f, !f
  }
  return %last, %all : !f, !none
}

// CHECK: = tenon.constant
// CHECK: = tenon.broadcast
// CHECK: return %arg0, %1
