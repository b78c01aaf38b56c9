// What the layout passes of every device do about chains of views.
#pragma once

#include "compiler/dialect/HostTensor.h"
#include "compiler/dialect/Ops.h"

namespace tenon {

/// The stride of each axis of `value` over the dense tensor beneath its views, where it has one.
SmallVector<std::optional<Expr>> getStrides(Value value);

/// A static view of a constant that is not much larger than the constant.
bool isWeight(Value value);
/// The elements of `value` in bytes of their own, if it is a weight.
std::optional<HostTensor> readWeight(Value value);

/// Stores `value` in row-major order. The copy stands next to the value itself, so that a loop does
/// not copy what it does not change.
Value copyDensely(Value value);

/// Index expressions can double with each reshape of a chain of views, so long ones get copies.
void cutLongViewChains(FuncOp function);

/// Kernels would read a transposed weight element by element, so each but those of `kept` becomes a
/// constant of its own.
void foldTransposedWeights(FuncOp function, const llvm::DenseSet<Value> &kept = {});

/// How far the indices of a shader run over `value`, whether that is stored or not.
Expr countIndexedElements(Value value);

} // namespace tenon
