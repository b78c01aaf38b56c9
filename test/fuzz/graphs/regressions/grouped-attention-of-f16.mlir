// Heads of a group read their values of f16 through one broadcast.
module attributes {fuzz.runs = [{}]} {
  func.func @main(%arg0: !tenon.tensor<f16[1, 1, 1, 30, 8]> {tenon.name = "x7"}, %arg1: !tenon.tensor<f16[1, 1, 1, 30, 8]> {tenon.name = "x8"}, %arg2: !tenon.tensor<f16[1, 3, 2, 8]> {tenon.name = "x9"}) -> (!tenon.tensor<f16[1, 3, 2, 8]> {tenon.name = "y0"}) {
    %0 = tenon.broadcast %arg1 : (!tenon.tensor<f16[1, 1, 1, 30, 8]>) -> !tenon.tensor<f16[1, 1, 3, 30, 8]>
    %1 = tenon.reshape %0 : (!tenon.tensor<f16[1, 1, 3, 30, 8]>) -> !tenon.tensor<f16[1, 3, 30, 8]>
    %2 = tenon.transpose %1 [0, 1, 3, 2] : (!tenon.tensor<f16[1, 3, 30, 8]>) -> !tenon.tensor<f16[1, 3, 8, 30]>
    %3 = tenon.broadcast %arg0 : (!tenon.tensor<f16[1, 1, 1, 30, 8]>) -> !tenon.tensor<f16[1, 1, 3, 30, 8]>
    %4 = tenon.reshape %3 : (!tenon.tensor<f16[1, 1, 3, 30, 8]>) -> !tenon.tensor<f16[1, 3, 30, 8]>
    %5 = tenon.matmul %arg2, %2 : (!tenon.tensor<f16[1, 3, 2, 8]>, !tenon.tensor<f16[1, 3, 8, 30]>) -> !tenon.tensor<f16[1, 3, 2, 30]>
    %6 = tenon.softmax %5 axis 3 : (!tenon.tensor<f16[1, 3, 2, 30]>) -> !tenon.tensor<f16[1, 3, 2, 30]>
    %7 = tenon.matmul %6, %4 : (!tenon.tensor<f16[1, 3, 2, 30]>, !tenon.tensor<f16[1, 3, 30, 8]>) -> !tenon.tensor<f16[1, 3, 2, 8]>
    return %7 : !tenon.tensor<f16[1, 3, 2, 8]>
  }
}
