// RUN: tenon-opt --tenon-fuse %s | FileCheck %s \
// RUN:   --implicit-check-not=tenon.launch --implicit-check-not=tenon.buffer
// A chain of maps is one kernel, which writes the output.

!f32_n = !tenon.tensor<f32[n]>

func.func @main(%x: !f32_n) -> !f32_n {
  %a = tenon.map exp(%x) : (!f32_n) -> !f32_n
  %y = tenon.map add(%a, %x) : (!f32_n, !f32_n) -> !f32_n
  return %y : !f32_n
}

// CHECK: %[[Y:.*]] = tenon.buffer
// CHECK: tenon.launch @kernel0(%arg0, %[[Y]])
// CHECK: return %[[Y]]
// CHECK-LABEL: func private @kernel0
// CHECK-NEXT: tenon.map exp
// CHECK-NEXT: tenon.map add
