// Each view is valid for some n, but no n suits both of a pair. Merged, they would be invalid IR.
!bytes = !tenon.tensor<u8[n]>
!some = !tenon.tensor<f32[n]>
!three = !tenon.tensor<f32[3]>
!four = !tenon.tensor<f32[4]>
module attributes {fuzz.runs = [{n = 3}, {n = 4}]} {
  func.func @main(%x: !three, %dims: !bytes) -> (!four, !four, !four) {
    tenon.require [3 - n, n - 4] "this cannot be" []
    %0 = tenon.slice %x starts [0] steps [1] : (!three) -> !some
    %sliced = tenon.slice %0 starts [0] steps [1] : (!some) -> !four
    %1 = tenon.reshape %x : (!three) -> !some
    %reshaped = tenon.reshape %1 : (!some) -> !four
    %2 = tenon.broadcast %x : (!three) -> !some
    %repeated = tenon.broadcast %2 : (!some) -> !four
    return %sliced, %reshaped, %repeated : !four, !four, !four
  }
}
