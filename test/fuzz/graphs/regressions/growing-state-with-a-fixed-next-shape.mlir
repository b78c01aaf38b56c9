// The next value of a state that may grow keeps its own shape, though its buffer is larger.
module attributes {fuzz.limits = {d0 = 9 : i64}, fuzz.runs = [{d0 = 2 : i64}]} {
  func.func @main(%arg0: !tenon.tensor<f32[2, d0, 7]> {tenon.name = "x4"}, %arg1: !tenon.tensor<f32[2, 7, 7]> {tenon.name = "x7"}) -> (!tenon.tensor<f32[2, 2, 7]> {fuzz.next_of = "x4", tenon.name = "y0"}) {
    %0 = tenon.concat %arg0, %arg1 axis 1 : (!tenon.tensor<f32[2, d0, 7]>, !tenon.tensor<f32[2, 7, 7]>) -> !tenon.tensor<f32[2, d0 + 7, 7]>
    %1 = tenon.slice %0 starts [0, d0 + 5, 0] steps [1, 1, 1] : (!tenon.tensor<f32[2, d0 + 7, 7]>) -> !tenon.tensor<f32[2, 2, 7]>
    return %1 : !tenon.tensor<f32[2, 2, 7]>
  }
}
