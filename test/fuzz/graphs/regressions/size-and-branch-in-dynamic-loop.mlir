// A loop that may not run gives its buffers no room then, but a size or a condition stays a scalar.
!scalar = !tenon.tensor<i64[]>
!flag = !tenon.tensor<bool[]>
module attributes {fuzz.runs = [{n = 1}, {n = 7}]} {
  func.func @main(%x: !tenon.tensor<i64[n]>, %y: !scalar) -> !tenon.tensor<i64[floordiv(n, 2), 1]> {
    %all = tenon.loop "t" count [floordiv(n, 2)]() : () -> !tenon.tensor<i64[floordiv(n, 2), 1]> {
      %t = tenon.dims [t] : !scalar
      %less = tenon.map lt(%y, %t) : (!scalar, !scalar) -> !flag
      %count = tenon.if %less : (!flag) -> !scalar { tenon.yield %t : !scalar }
      else {
        %n = tenon.dims [n] : !scalar
        tenon.yield %n : !scalar
      }
      tenon.size "kept" = %count limit [n] : !scalar
      %start = tenon.slice %x starts [0] steps [1] : (!tenon.tensor<i64[n]>) -> !tenon.tensor<i64[kept]>
      %sum = tenon.reduce add %start axes [0] : (!tenon.tensor<i64[kept]>) -> !tenon.tensor<i64[1]>
      tenon.yield %sum : !tenon.tensor<i64[1]>
    }
    return %all : !tenon.tensor<i64[floordiv(n, 2), 1]>
  }
}
