// Dividing by an extent gives 0 where that is 0, whether or not the division is folded.
!scalar = !tenon.tensor<i64[]>
module attributes {fuzz.runs = [{n = 0}, {n = 2}]} {
  func.func @main(%x: !tenon.tensor<u8[n]>) -> (!scalar, !scalar, !scalar) {
    %seven = tenon.constant dense<7> : tensor<i64> -> !scalar
    %n = tenon.dims [n] : !scalar
    %div = tenon.map div(%seven, %n) : (!scalar, !scalar) -> !scalar
    %rem = tenon.map rem(%seven, %n) : (!scalar, !scalar) -> !scalar
    %mod = tenon.map mod(%seven, %n) : (!scalar, !scalar) -> !scalar
    return %div, %rem, %mod : !scalar, !scalar, !scalar
  }
}
