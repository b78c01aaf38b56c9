// RUN: tenon-opt --tenon-simplify %s | FileCheck %s
// Two ifs on one condition are merged only if their regions do the same to the same values.

!bool = !tenon.tensor<bool[]>
!t = !tenon.tensor<f32[4]>

func.func @main(%flag: !bool, %x: !t, %y: !t) -> (!t, !t, !t) {
  %a = tenon.if %flag : (!bool) -> !t {
    %0 = tenon.map exp(%x) : (!t) -> !t
    tenon.yield %0 : !t
  } else { tenon.yield %x : !t }
  %b = tenon.if %flag : (!bool) -> !t {
    %0 = tenon.map exp(%y) : (!t) -> !t
    tenon.yield %0 : !t
  } else { tenon.yield %x : !t }
  %c = tenon.if %flag : (!bool) -> !t {
    %0 = tenon.map exp(%x) : (!t) -> !t
    tenon.yield %0 : !t
  } else { tenon.yield %x : !t }
  return %a, %b, %c : !t, !t, !t
}

// CHECK: %[[A:[0-9]+]] = tenon.if
// CHECK: %[[B:[0-9]+]] = tenon.if
// CHECK: return %[[A]], %[[B]], %[[A]]
