// The index of a rank above four lives on the heap.
module attributes {fuzz.runs = [{d0 = 2 : i64}]} {
  func.func @main(%arg0: !tenon.tensor<f32[3, d0, 1, 24, d0]> {tenon.name = "x12"}) -> (!tenon.tensor<f32[3, d0, 1, 24, d0]> {tenon.name = "y0"}) {
    %0 = tenon.normalize centered %arg0 axes [2, 4] epsilon 7.812500e-03 : (!tenon.tensor<f32[3, d0, 1, 24, d0]>) -> !tenon.tensor<f32[3, d0, 1, 24, d0]>
    return %0 : !tenon.tensor<f32[3, d0, 1, 24, d0]>
  }
}
