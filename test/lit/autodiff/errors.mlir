// RUN: not tenon-opt --tenon-differentiate=grad=imge %s 2>&1 | FileCheck %s --check-prefix=TYPO
// RUN: not tenon-opt --tenon-differentiate=grad=z* %s 2>&1 | FileCheck %s --check-prefix=GLOB
// RUN: not tenon-opt --tenon-differentiate=grad=@weights %s 2>&1 | FileCheck %s --check-prefix=NONE
// RUN: not tenon-opt --tenon-differentiate=grad=image %s 2>&1 | FileCheck %s --check-prefix=LOST
// RUN: not tenon-opt --tenon-differentiate="grad=image loss=mse" %s 2>&1 | FileCheck %s --check-prefix=LOSS

!floats = !tenon.tensor<f32[4]>
!bytes = !tenon.tensor<u8[4]>

func.func @main(%image: !floats {tenon.name = "image"}) -> (!bytes {tenon.name = "codes"}) {
  %y = tenon.map cast(%image) : (!floats) -> !bytes loc("quantize"("Cast"))
  return %y : !bytes
}

// TYPO: --grad "imge" matches no float input or weight of the model; did you mean "image"?
// GLOB: --grad "z*" matches no float input or weight of the model; it has image
// NONE: the model has no float weights
// LOST: node "quantize" (Cast): no gradient can reach "image": it is lost where the result becomes u8
// LOSS: --loss applies to the first output, "codes", which is u8[4]: it needs floats
