// RUN: tenon-opt --tenon-simplify %s | FileCheck %s --implicit-check-not=unused
// An op whose shape has a size of the loop stays in the loop, and a size that nothing mentions goes.

!count = !tenon.tensor<i64[]>
!one = !tenon.tensor<i64[1]>

func.func @main(%start: !count) -> !count {
  tenon.size "unused" = %start limit [9] : !count
  %r = tenon.loop "t" count [3] (%start) : (!count) -> !count {
  ^bb0(%state: !count):
    tenon.size "n" = %state limit [9] : !count
    %steps = tenon.iota 0 : !tenon.tensor<i64[n]>
    %sum = tenon.reduce add %steps axes [0] : (!tenon.tensor<i64[n]>) -> !one
    %next = tenon.reshape %sum : (!one) -> !count
    tenon.yield %next : !count
  }
  return %r : !count
}

// CHECK: tenon.loop
// CHECK: tenon.size "n"
// CHECK: tenon.iota
