// RUN: tenon-opt --tenon-plan-memory --tenon-check-memory-plan %s | FileCheck %s
// RUN: sed 's/lead = 128/lead = 64/' %s | tenon-opt --tenon-plan-memory | sed 's/lead = 64/lead = 128/' \
// RUN:   | not tenon-opt --tenon-check-memory-plan 2>&1 | FileCheck %s --check-prefix=CLOSE
// A launch may write over an input that nothing reads later, if it starts far enough below it.

!t = !tenon.tensor<f32[256]>

// CHECK-LABEL: @main
// CHECK: tenon.buffer offset 0 :
// CHECK: tenon.buffer offset 128 :
// CLOSE: may overlap a buffer that is live at the same time
func.func @main(%x: !t) -> !t {
  %a = tenon.buffer : !t
  %b = tenon.buffer : !t
  %y = tenon.buffer : !t
  tenon.launch @copy(%x, %a) offsets [0, 0] : !t, !t
  tenon.launch @copy(%a, %b) offsets [0, 0] {overlap = #tenon.overlap<argument = 0, lead = 128>} : !t, !t
  tenon.launch @copy(%b, %y) offsets [0, 0] : !t, !t
  return %y : !t
}

func.func private @copy(%x: !t) -> !t {
  return %x : !t
}
