// A matmul or convolution as a batch of matrix products. Rows, columns and depth are index maps, so
// a convolution needs no im2col buffer.
#pragma once

#include "compiler/codegen/gpu/Kernel.h"
#include "compiler/codegen/program/Lowering.h"

namespace tenon::gpu {

/// The ids of loop indices. Rows and columns come first, so they also number the operands.
enum Axis : uint8_t { Row, Column, Batch, Depth = firstReductionId };
constexpr Axis sides[] = {Row, Column};

/// Its nodes are those of the product that the loop index `Batch` picks.
class Matrices {
public:
  Matrices(Kernel &kernel, Operation *contraction);

  /// An operand's element, where `outer` is its row or column.
  const Node *getOperand(Axis side, const Expr &outer, const Expr &position) const;
  /// Stands for a sum that the emitter supplies.
  const Node *getSum(uint64_t number) const;
  /// The store of what the kernel's epilogue makes of `sum`.
  Store getResult(const Expr &row, const Expr &column, const Node *sum) const;

  /// Of the operands and the sums, in registers.
  ElementType type;
  Expr batches, depth;
  std::array<Expr, 2> extents;
  /// For each operand, whether its neighbours in memory are along the depth.
  std::array<bool, 2> runsAlongDepth;

private:
  Access getFactor(Axis side, ShapeRef index, ShapeRef step) const;
  /// The coordinates in the contraction's result.
  Shape getIndex(const Expr &row, const Expr &column) const;

  Kernel *kernel;
  Operation *contraction;
  Shape depthExtents, batchExtents, rowExtents;
  SmallVector<bool> isBatchAxis;
};

} // namespace tenon::gpu
