// The sums of one tile of a stream, by the micro-kernel that the schedule names.
#pragma once

#include "compiler/codegen/cpu/NodeEmitter.h"
#include "compiler/dialect/ScheduleOps.h"

namespace tenon {

class StreamProducts {
public:
  using Values = LoopBuilder::Values;

  /// The loops here have this id, and the next.
  static constexpr unsigned stepId = firstGatherId - 2;

  StreamProducts(LoopBuilder &loops, NodeEmitter &nodes, ContractOp op, TilesAttr tiles,
                 const Target &target);

  /// What all the tiles across some rows share. `rows` are where those lie, each in one run, and
  /// `pairsOffset` is that of the scratch.
  void beginRows(ArrayRef<Access> rows, int64_t pairsOffset);
  /// The sums of those rows with the panels from `weights` on: by row, and then by vector.
  Values multiply(const Access &weights);

  /// The sums of `count` channels of a depthwise convolution, in vectors, for a panel at `weights`.
  /// `getTap` says where the first of those channels is.
  Values multiplyDepthwise(llvm::function_ref<Access(const Expr &tap)> getTap,
                           const Access &weights, int64_t count);

  /// A depthwise window with more taps is a loop.
  static constexpr int64_t maxUnrolledTaps = 16;

private:
  Values multiplyPlainly(const Access &weights);
  Values multiplyVectors(const Access &weights);
  Values multiplyPairs(const Access &weights);
  std::string writePairSteps(int64_t count, bool areFirst) const;
  Values multiplyInThumb1(const Access &weights);
  /// Runs assembly that may change its `inputs`, which are the first of its `outputs`. Gives those
  /// from `firstSum` on.
  Values assemble(StringRef text, const Twine &clobbers, ValueRange inputs, size_t outputs,
                  size_t firstSum);
  Values addTap(const Access &input, const Access &weights, int64_t count, Values sums);

  /// Where column `column` of a tile has step `step`.
  Access findWeights(const Access &first, int64_t column, const Expr &step) const;
  Value load(const Access &access, mlir::Type type);
  /// `count` elements, as the type of the sums.
  Value loadFactors(const Access &access, int64_t count);
  /// The even bytes of a word, or its odd ones, as two i16.
  Value extendBytes(Value word, bool areOdd, ElementType type);
  Value multiplyAdd(Value left, Value right, Value sum);
  Value call(StringRef intrinsic, mlir::Type type, ValueRange operands);
  Value getInteger(int32_t number);

  LoopBuilder &loops;
  mlir::ImplicitLocOpBuilder &builder;
  NodeEmitter &nodes;
  const Target &target;
  Instruction form;
  ElementType lhsType, sumType;
  int64_t lanes, columns, panel, laneDepth, depth, steps;
  SmallVector<Access> rows;
  std::optional<unsigned> pairsSlot;
};

} // namespace tenon
