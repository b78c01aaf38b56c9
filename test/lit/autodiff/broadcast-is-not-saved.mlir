// RUN: tenon-opt --tenon-differentiate=grad=x %s | FileCheck %s
// The sum is saved, and not its repetition.

!m = !tenon.tensor<f32[8, 8]>
!column = !tenon.tensor<f32[8, 1]>

func.func @main(%x: !m {tenon.name = "x"}) -> !m {
  %s = tenon.reduce add %x axes [1] : (!m) -> !column
  %b = tenon.broadcast %s : (!column) -> !m
  %y = tenon.map mul(%x, %b) : (!m, !m) -> !m
  return %y : !m
}

// CHECK-LABEL: @forward
// CHECK-SAME: {tenon.name = "output_0"}, !tenon.tensor<f32[8, 1]> {tenon.saved})
