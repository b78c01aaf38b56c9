// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not="= tenon."
// A carried value goes if it never changes, or if only it depends on itself.

!f = !tenon.tensor<f32[2]>
!rows = !tenon.tensor<f32[n, 2]>

func.func @main(%x: !f, %y: !rows) -> !f {
  %r:5 = tenon.loop "t" count [n] (%x, %x, %x, %x) : (!f, !f, !f, !f) -> (!f, !f, !f, !f, !rows) {
  ^bb0(%unused: !f, %fixed: !f, %feeder: !f, %sum: !f):
    %a = tenon.map exp(%unused) : (!f) -> !f
    %b = tenon.map mul(%feeder, %fixed) : (!f, !f) -> !f
    %c = tenon.map add(%sum, %feeder) : (!f, !f) -> !f
    tenon.yield %a, %fixed, %b, %c, %a : !f, !f, !f, !f, !f
  }
  return %r#3 : !f
}

// CHECK: %0:2 = tenon.loop
// CHECK: = tenon.map mul(%arg2, %arg0)
// CHECK: = tenon.map add(%arg3, %arg2)
// CHECK: return %0#1
