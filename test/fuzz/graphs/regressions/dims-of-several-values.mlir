// The remainders fold to a tenon.dims whose elements differ.
module attributes {fuzz.runs = [{d0 = 7 : i64, d1 = 4 : i64, d2 = 1 : i64, d3 = 1 : i64, d4 = 14 : i64}]} {
  func.func @main(%arg0: !tenon.tensor<f32[d1, d0, 2]> {tenon.name = "x11"}) -> (!tenon.tensor<i32[2, 1]> {tenon.name = "y0"}) {
    %0 = tenon.constant dense<[[2], [4]]> : tensor<2x1xi32> -> !tenon.tensor<i32[2, 1]>
    %1 = tenon.dims [d1] : !tenon.tensor<i64[]>
    %2 = tenon.map cast(%1) : (!tenon.tensor<i64[]>) -> !tenon.tensor<i32[]>
    %3 = tenon.reshape %2 : (!tenon.tensor<i32[]>) -> !tenon.tensor<i32[1, 1]>
    %4 = tenon.broadcast %3 : (!tenon.tensor<i32[1, 1]>) -> !tenon.tensor<i32[2, 1]>
    %5 = tenon.map rem(%0, %4) : (!tenon.tensor<i32[2, 1]>, !tenon.tensor<i32[2, 1]>) -> !tenon.tensor<i32[2, 1]>
    return %5 : !tenon.tensor<i32[2, 1]>
  }
}
