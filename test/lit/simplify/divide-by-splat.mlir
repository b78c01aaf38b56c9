// RUN: tenon-opt --tenon-simplify %s | FileCheck %s
// Division by a number is a multiplication where that is exact, or where its error cannot show.

!f32 = !tenon.tensor<f32[]>

// CHECK-LABEL: @before_a_function
// CHECK: = tenon.constant dense<2.000000e-01>
// CHECK-NEXT: = tenon.map mul
func.func @before_a_function(%x: !f32) -> !f32 {
  %d = tenon.constant dense<5.0> : tensor<f32> -> !f32
  %a = tenon.map div(%x, %d) : (!f32, !f32) -> !f32
  %b = tenon.map erf(%a) : (!f32) -> !f32
  return %b : !f32
}

// CHECK-LABEL: @exact
// CHECK: = tenon.constant dense<2.500000e-01>
// CHECK-NEXT: = tenon.map mul
func.func @exact(%x: !f32) -> !f32 {
  %d = tenon.constant dense<4.0> : tensor<f32> -> !f32
  %a = tenon.map div(%x, %d) : (!f32, !f32) -> !f32
  return %a : !f32
}

// CHECK-LABEL: @output
// CHECK: = tenon.map div
func.func @output(%x: !f32) -> !f32 {
  %d = tenon.constant dense<5.0> : tensor<f32> -> !f32
  %a = tenon.map div(%x, %d) : (!f32, !f32) -> !f32
  return %a : !f32
}
