// Small facilities that the graph passes share for looking at views and rebuilding ops.
#pragma once

#include "compiler/dialect/GraphBuilder.h"

namespace tenon {

/// Erases every op whose results nothing needs, in regions too, in one backward sweep.
void eraseDeadOps(mlir::Block &block);

/// The ops of a function in order, each before those in its regions.
SmallVector<Operation *> listOps(FuncOp function);

/// The values that take over the value of an operand, or are computed from it.
SmallVector<Value> getSuccessors(mlir::OpOperand &use);

/// A copy of `op` with other operands and another result shape, and perhaps another element type.
Operation *cloneWith(mlir::OpBuilder &builder, Operation *op, ValueRange operands, ShapeRef shape,
                     std::optional<ElementType> type = std::nullopt);

/// The map that computes `value`, if it applies `function`. Null gives null, so calls can nest.
MapOp matchMap(Value value, Function function);
/// The number that every element of a real `value` is.
std::optional<double> matchNumber(Value value);

/// The input of a broadcast whose repeated axes are known at compile time; else `value` itself.
Value peelBroadcast(Value value);

/// The largest n for which the views of `value` repeat each element n times in a row along `axis`.
int64_t countRepeats(Value value, int64_t axis);

/// Transposes under a broadcast rather than over it, where a constant can absorb it.
Value transposeUnderBroadcast(GraphBuilder &graph, Value value, Axes permutation);

/// Runs of axes, before and after a reshape, that hold the same elements.
struct AxisGroup {
  llvm::iota_range<int64_t> from, to;
};

/// The shortest such runs. An axis of extent 1 that has no counterpart is a group with an empty
/// side. Fails for empty tensors, and where sizes agree only at run time.
std::optional<SmallVector<AxisGroup>> groupReshapedAxes(ShapeRef from, ShapeRef to);

/// Replaces each surrogate by its value, once no gradient remains to be derived.
void dropSurrogates(FuncOp function);

} // namespace tenon
