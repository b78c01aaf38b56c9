// RUN: tenon-opt --tenon-fuse %s | FileCheck %s --implicit-check-not=tenon.launch
// A C function reads an argument where it is and writes its rows of a concat in place. Its columns of
// one are not dense, so those are copied.

!t = !tenon.tensor<f32[32, 32]>
!tall = !tenon.tensor<f32[64, 32]>
!wide = !tenon.tensor<f32[32, 64]>

func.func @main(%x: !t) -> (!tall, !wide) {
  %negated = tenon.map neg(%x) : (!t) -> !t
  %a, %b = tenon.extern "tenon_op_f"(%x, %negated) keys [] : (!t, !t) -> (!t, !t)
  %c, %d = tenon.extern "tenon_op_f"(%negated, %x) keys [] : (!t, !t) -> (!t, !t)
  %rows = tenon.concat %a, %c axis 0 : (!t, !t) -> !tall
  %columns = tenon.concat %b, %d axis 1 : (!t, !t) -> !wide
  return %rows, %columns : !tall, !wide
}

// CHECK: tenon.launch @kernel0(%arg0, %[[NEGATED:.*]]) offsets
// CHECK: tenon.launch @kernel1(%arg0, %[[NEGATED]], %[[ROWS:.*]], %[[B:.*]]) offsets [0, 0, 0, 0]
// CHECK: tenon.launch @kernel1(%[[NEGATED]], %arg0, %[[ROWS]], %[[D:.*]]) offsets [0, 0, 1024, 0]
// CHECK: tenon.launch @kernel2(%[[B]], %[[D]], %[[COLUMNS:.*]]) offsets
// CHECK: return %[[ROWS]], %[[COLUMNS]]
