// The evaluator's code for each family of ops. Each function fills a `result` that was allocated
// as zeros and, but for a scatter, is not empty.
#pragma once

#include "compiler/dialect/ShapeRules.h"
#include "compiler/reference/Evaluator.h"

namespace tenon::reference {

using Numbers = SmallVector<int64_t>;

//===--- Evaluator.cpp ---===//

/// The values of expressions, all of whose symbols must be in `dims`.
llvm::Expected<Numbers> resolve(ShapeRef exprs, const DimValues &dims);
/// Zeros, unless the shape is negative or too large for this machine.
llvm::Expected<HostTensor> allocate(ElementType type, Axes shape);

//===--- Elementwise.cpp ---===//

void evaluateMap(Function function, ArrayRef<HostTensor> inputs, HostTensor &result);

//===--- Movement.cpp ---===//

Numbers getRowMajorStrides(Axes shape);
/// `dot(index, strides)` for each index of `shape`, in row-major order.
std::vector<int64_t> listOffsets(Axes shape, Axes strides);
/// Where a gather reads, or a scatter writes, in a tensor of `shape` for each element of `indices`.
llvm::Expected<std::vector<int64_t>> listIndexedOffsets(Axes shape, ArrayRef<HostTensor> indices,
                                                        Axes axes);
/// Whether the op only moves elements: a view, concat, pad, gather, or scatter that replaces.
bool isMovement(Operation *op);
/// Does not look at the element type of the op, so it can move elements of any other.
llvm::Error evaluateMovement(Operation *op, ArrayRef<HostTensor> operands, const DimValues &dims,
                             HostTensor &result);

//===--- Accumulation.cpp ---===//

/// The offsets of the elements that a reduction combines: each of `members` from each of `starts`.
struct Groups {
  std::vector<int64_t> starts, members;

  static Groups alongAxes(Axes shape, Axes axes);
  static Groups ofWindows(Axes shape, Axes positions, Axes window, Axes strides, Axes dilations);
};

void evaluateReduction(Function function, const HostTensor &input, const Groups &groups,
                       HostTensor &result);
/// Combines each of `updates` with the element of `input` at its entry of `offsets`.
void evaluateScatter(Function function, const HostTensor &input, const HostTensor &updates,
                     ArrayRef<int64_t> offsets, HostTensor &result);
void evaluateSoftmax(SoftmaxOp op, const HostTensor &input, HostTensor &result);
void evaluateNormalize(NormalizeOp op, const HostTensor &input, HostTensor &result);
void evaluateMatMul(const HostTensor &lhs, const HostTensor &rhs, HostTensor &result);
void evaluateConv(ConvOp op, const HostTensor &input, const HostTensor &filter, HostTensor &result);

} // namespace tenon::reference
