// The loops over depth of a register tile: each step loads its factors, and adds their products to
// the sums, by the micro-kernel that the schedule names.
#pragma once

#include "compiler/codegen/cpu/NodeEmitter.h"
#include "compiler/dialect/Contract.h"

namespace tenon {

/// Factors are vectors of i32 that hold the narrow numbers, the first in the lowest bits. Vectors
/// may be wider than the target's.
class DotInstructions {
public:
  DotInstructions(mlir::ImplicitLocOpBuilder &builder, const Target &target)
      : builder(builder), target(target) {}

  /// sums + four products of a u8 in `a` and an i8 in `b`, wrapping: VPDPBUSD.
  Value addUnsignedByteProducts(Value sums, Value a, Value b);
  /// sums + four products of i8, wrapping: SDOT.
  Value addSignedByteProducts(Value sums, Value a, Value b);
  /// f32 sums + two products of bf16: VDPBF16PS or BFDOT.
  Value addBf16Products(Value sums, Value a, Value b);
  /// The sum of two products of i16: PMADDWD.
  Value multiplyPairs(Value a, Value b);
  /// In each half of a lane, the sum of two products of a u8 and an i8, saturating: PMADDUBSW.
  Value multiplyBytePairs(Value a, Value b);

  /// The sum of each lane's two i16.
  Value addHalves(Value x);
  /// `x`, computed before anything that is loaded after this point.
  Value pin(Value x);
  /// The same bits as a vector of another element type.
  Value reinterpret(Value vector, mlir::Type element);
  /// The first or second bf16 of each lane, as f32.
  Value getBf16(Value x, unsigned position);

private:
  /// Calls the intrinsic that `getName` gives for a width in bits, on pieces of the operands that
  /// fit a register.
  Value call(llvm::function_ref<std::string(unsigned bits)> getName, mlir::Type resultElement,
             mlir::ValueRange operands);
  Value emulateByteProducts(Value sums, Value a, Value b, bool isUnsigned);

  mlir::ImplicitLocOpBuilder &builder;
  const Target &target;
};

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

  ProductEmitter(LoopBuilder &loops, NodeEmitter &nodes, ContractOp contraction,
                 MicroKernelAttr kernel, const Target &target);

  /// `sums` are by row and then by vector. `shift` gives the step, as values of the loops' indices.
  Values emitStep(const Factors &factors, const Substitution &shift, ValueRange sums);

  size_t getRowCount(const Factors &factors) const { return factors.lhs.size() / laneDepth; }
  /// One row's lane, repeated in all the others.
  Value loadRow(const Factors &factors, size_t row, const Substitution &shift);
  Value loadVector(const Access &access, const Substitution &shift);
  /// One element in each lane, as the type of the sums.
  Value loadSingle(const Access &access, const Substitution &shift);

  const int64_t laneDepth;
  const unsigned lanes;
  DotInstructions instructions;

private:
  /// What pass `half` of a split form takes from a factor.
  Value getHalf(Value factor, unsigned half, bool isLeft);
  Value multiplyAdd(Value left, Value right, Value sum);

  LoopBuilder &loops;
  mlir::ImplicitLocOpBuilder &builder;
  NodeEmitter &nodes;
  const Target &target;
  ElementType lhsType, rhsType, sumType;
  Instruction form;
};

/// The parts of a tile that an encoding with runs calls for.
class ShortSumEmitter {
public:
  using Values = LoopBuilder::Values;

  ShortSumEmitter(LoopBuilder &loops, ProductEmitter &products, const Matrices &matrices,
                  TilesAttr tiles, const Target &target);

  /// Whether tiles add up runs in 16 bits. Otherwise they widen each step.
  bool hasRuns() const { return !!offsets; }
  /// Does what all the tiles down some columns share. `vectors` are where they begin.
  void beginColumns(ArrayRef<Access> vectors);
  /// A tile's sums over the panels. `beforeRun` is emitted in the innermost loop.
  Values emitRuns(const Factors &factors, LoopBuilder::Body beforeRun);
  /// Adds the spilled steps, which every variant has to.
  Values addSpilledSteps(const Factors &factors, ValueRange sums);

private:
  void emitRun(const Factors &factors);
  /// Vector number `position` of some that are on the stack.
  Value getCell(Value base, const Expr &position) {
    return loops.getCell(base, wideType, position);
  }
  /// An i32 of the lists that go with spilled steps.
  Expr readTable(Value list, const Expr &position);

  LoopBuilder &loops;
  mlir::ImplicitLocOpBuilder &builder;
  ProductEmitter &products;
  const Target &target;
  ContractOp contraction;
  /// `stepBytes` is one step of a panel.
  int64_t run, steps, stepBytes;
  mlir::VectorType wideType, shortType;
  /// On the stack: what each run starts from, and a tile's sums in 32 bits.
  Value offsets, totals;
  Values initialTotals;
  /// Where the current columns begin.
  Shape starts;
};

} // namespace tenon
