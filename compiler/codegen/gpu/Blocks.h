// Weights that stay packed in blocks, which a shader unpacks as it reads them.
#pragma once

#include "compiler/codegen/gpu/Kernel.h"
#include "compiler/dialect/Contract.h"

namespace tenon::gpu {

/// The right-hand side of a contraction whose encoding has blocks, as nodes of f32.
class BlockWeights {
public:
  BlockWeights(Kernel &kernel, ContractOp contraction);

  /// The element at `step` of the depth is the product of these two.
  const ScalarOp *getUnscaled(const Expr &column, const Expr &step) const;
  const ScalarOp *getScale(const Expr &column, const Expr &step) const;

private:
  const ScalarOp *load(const Element &element) const;
  const ScalarOp *loadOfBlock(Value panels, const Expr &column, const Expr &step) const;
  const ScalarOp *lookUp(const ScalarOp *code, int64_t first, int64_t count) const;

  Kernel *kernel;
  mutable ContractOp contraction;
  /// The slot of the codes again, as words.
  unsigned words;
};

/// With so few rows, as in decoding, most of a tile would be empty.
constexpr int64_t maxDottedRows = 2;
/// Adds the phases that do such a product as a reduction for each result, where `runs` is 1.
void addDots(Kernel &kernel, const Matrices &matrices, const BlockWeights &weights,
             const Expr &runs);

} // namespace tenon::gpu
