// The result type of each op, or why its operands do not fit. Verifiers and GraphBuilder share
// these rules, so their messages are written for the authors of models.
#pragma once

#include "compiler/dialect/Ops.h"

#include "llvm/Support/Error.h"
#include "llvm/Support/FormatVariadic.h"

namespace tenon {

using TypeOrError = llvm::Expected<TensorType>;
using Axes = ArrayRef<int64_t>;

/// An error whose message is formatted as by llvm::formatv.
template <typename... Arguments>
llvm::Error makeError(const char *format, Arguments &&...arguments) {
  return llvm::createStringError(
      llvm::formatv(format, std::forward<Arguments>(arguments)...).str());
}

/// Decompositions may go above the 8 axes that a model's inputs and outputs can have.
constexpr int64_t maxInternalRank = 16;

/// Refuses negative extents, a size that cannot be addressed, too high a rank, and expressions that
/// are too long or too deep to work with.
llvm::Error checkType(TensorType type);

/// How many windows fit along an axis. Negative when even one does not.
Expr countWindows(const Expr &extent, const Expr &window, int64_t stride, int64_t dilation);

/// `given` is the result's element type for a cast, and is otherwise ignored.
TypeOrError inferMap(Function function, ValueRange inputs, ElementType given);
TypeOrError inferReshape(TensorType input, ShapeRef shape);
TypeOrError inferTranspose(TensorType input, Axes permutation);
TypeOrError inferSlice(TensorType input, ShapeRef starts, Axes steps, ShapeRef shape);
TypeOrError inferBroadcast(TensorType input, ShapeRef shape);
TypeOrError inferConcat(ValueRange inputs, int64_t axis);
TypeOrError inferPad(TensorType input, TensorType fill, ShapeRef low, ShapeRef high);
TypeOrError inferGather(TensorType input, ValueRange indices, Axes axes);
TypeOrError inferScatter(std::optional<Function> function, TensorType input, TensorType updates,
                         ValueRange indices, Axes axes);
TypeOrError inferReduce(Function function, TensorType input, Axes axes);
TypeOrError inferPool(Function function, TensorType input, Axes window, Axes strides,
                      Axes dilations);
/// The rule of softmax and normalize.
TypeOrError inferNormalization(TensorType input, Axes axes);
/// The type that operand `position` of a product is converted to.
TensorType getFactorType(Operation *product, unsigned position);
TypeOrError inferMatMul(TensorType lhs, TensorType rhs);
TypeOrError inferConv(TensorType input, TensorType filter, Axes strides, Axes dilations,
                      int64_t groups);

} // namespace tenon
