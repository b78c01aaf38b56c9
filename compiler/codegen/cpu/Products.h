// One step of depth of a register tile: loads its factors, and adds their products to the sums, by
// the best instructions that the target has for their types.
#pragma once

#include "compiler/codegen/cpu/DotInstructions.h"
#include "compiler/codegen/cpu/NodeEmitter.h"
#include "compiler/codegen/cpu/Tiling.h"
#include "compiler/codegen/program/Lowering.h"
#include "compiler/dialect/NarrowProducts.h"

namespace tenon {

/// Where the factors of a tile are, in terms of its loops over depth.
struct Factors {
  /// Row after row, the elements that make up one lane.
  SmallVector<Access> lhs;
  /// The first element of each vector.
  SmallVector<Access> rhs;
  SmallVector<Loop> depth;
};

class ProductEmitter {
public:
  using Values = LoopBuilder::Values;

  ProductEmitter(LoopBuilder &loops, NodeEmitter &nodes, Operation *contraction,
                 const Target &target);

  /// Fills in what depends on the types of the factors and on the instructions.
  void describe(MatrixSizes &sizes) const;
  /// `sums` are by row and then by vector. `shift` gives the step, as values of the loops' indices.
  Values emitStep(const Factors &factors, const Substitution &shift, ValueRange sums);

  /// Whether the target gains from ShortSums, and the weights allow them.
  bool usesShortSums() const { return form == BytePairs; }
  size_t getRowCount(const Factors &factors) const { return factors.lhs.size() / laneDepth; }
  /// One row's lane, repeated in all the others.
  Value loadRow(const Factors &factors, size_t row, const Substitution &shift);
  Value loadVector(const Access &access, const Substitution &shift);

  const int64_t laneDepth;
  const unsigned lanes;
  DotInstructions instructions;

private:
  enum Form : uint8_t {
    Single,       ///< one element in a lane, converted to the type of the sums
    UnsignedDots, ///< u8 by i8
    SignedDots,   ///< i8 by i8
    Bf16Dots,
    Pairs,      ///< i16 by i8, which is widened as it is loaded
    BytePairs,  ///< u8 by i8 that cannot saturate
    SplitBytes, ///< u8 by i8, as the even bytes and then the odd ones
    SplitBf16,  ///< likewise
  };

  Form chooseForm(Operation *contraction) const;
  Value loadSingle(const Access &access, const Substitution &shift);
  /// What pass `half` of a split form takes from a factor.
  Value getHalf(Value factor, unsigned half, bool isLeft);
  Value multiplyAdd(Value left, Value right, Value sum);

  LoopBuilder &loops;
  mlir::ImplicitLocOpBuilder &builder;
  NodeEmitter &nodes;
  const Target &target;
  ElementType lhsType, rhsType, sumType;
  Form form;
};

} // namespace tenon
