// 3 * n / n is 3 only where n is not 0, and so is all that follows from it.
!scalar = !tenon.tensor<i64[]>
module attributes {fuzz.runs = [{n = 0}, {n = 2}]} {
  func.func @main(%x: !tenon.tensor<u8[n]>) -> (!scalar, !scalar) {
    %n = tenon.dims [n] : !scalar
    %thrice = tenon.dims [3*n] : !scalar
    %quotient = tenon.map div(%thrice, %n) : (!scalar, !scalar) -> !scalar
    %square = tenon.map mul(%quotient, %quotient) : (!scalar, !scalar) -> !scalar
    return %quotient, %square : !scalar, !scalar
  }
}
