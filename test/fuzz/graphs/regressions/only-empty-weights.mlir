// The only weight has no bytes, but a launch still takes its address.
module attributes {fuzz.runs = [{}]} {
  func.func @main(%arg2: !tenon.tensor<u8[5, 1, 0]> {tenon.name = "x13"}) -> (!tenon.tensor<u8[5, 1, 17]> {tenon.name = "y0"}) {
    %1 = tenon.constant dense<> : tensor<1x0x17xui8> -> !tenon.tensor<u8[1, 0, 17]>
    %2 = tenon.broadcast %1 : (!tenon.tensor<u8[1, 0, 17]>) -> !tenon.tensor<u8[5, 0, 17]>
    %3 = tenon.matmul %arg2, %2 : (!tenon.tensor<u8[5, 1, 0]>, !tenon.tensor<u8[5, 0, 17]>) -> !tenon.tensor<u8[5, 1, 17]>
    return %3 : !tenon.tensor<u8[5, 1, 17]>
  }
}
