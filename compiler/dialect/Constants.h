// How tenon.constant holds its bytes: small values inside the IR, weights in blobs outside it.
#pragma once

#include "compiler/dialect/HostTensor.h"
#include "compiler/dialect/Ops.h"

namespace tenon {

/// The builtin tensor type of the attribute that holds a constant of `type`, which is static.
mlir::RankedTensorType getStorageType(TensorType type);

/// Whether `value` has the elements of a tensor of `type`.
bool holds(mlir::ElementsAttr value, TensorType type);

/// A large tensor's bytes are shared, not copied.
mlir::ElementsAttr createElements(mlir::MLIRContext *context, const HostTensor &tensor);
ConstantOp createConstant(mlir::OpBuilder &builder, Location location, const HostTensor &tensor);
/// The bytes stay valid until `releaseUnusedWeights` finds no constant that has them.
HostTensor getTensor(mlir::ElementsAttr value, TensorType type);
inline HostTensor getTensor(ConstantOp constant) {
  return getTensor(constant.getValue(), constant.getType());
}

/// The constant that `value` is, or is a view of; else null. It looks through a few dozen views at
/// most, so that asking of every value takes linear time.
ConstantOp getViewedConstant(Value value);
/// The one element, as a tensor of rank 0, of a constant whose elements are all the same, or of any
/// view of one. Only small constants are searched.
std::optional<HostTensor> getSplat(Value value);

/// Frees the blobs that no constant in `module` refers to any more. No other module of its context
/// may be in use.
void releaseUnusedWeights(ModuleOp module);

} // namespace tenon
