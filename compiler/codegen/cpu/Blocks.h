// The loops over depth of a register tile whose weights are codes in blocks.
#pragma once

#include "compiler/codegen/cpu/NeonProducts.h"
#include "compiler/codegen/math/Lanes.h"

namespace tenon {

class BlockEmitter {
public:
  using Values = LoopBuilder::Values;

  BlockEmitter(LoopBuilder &loops, NodeEmitter &nodes, ProductEmitter &products,
               ContractOp contraction, TilesAttr tiles, const Target &target);

  /// A tile's sums, by row and then by vector. `tileRows` are coordinates in the result, of which
  /// the last does not count, and `tileColumns` are where each vector begins.
  Values emit(ArrayRef<Shape> tileRows, ShapeRef tileColumns);

private:
  using Lanes = scalar::Lanes;
  /// Takes one of a block's sums, as f32, and its scale.
  using Sink = llvm::function_ref<void(size_t position, Value sum, Value scale)>;
  /// Adds the products of `count` lanes of codes from `first` on.
  using Turn = llvm::function_ref<Values(const Expr &first, int64_t count, ValueRange sums)>;

  Lanes wrap(Value value) const { return {&builder, &target, value}; }
  /// Of the left-hand side, its scales or its sums.
  Access locateInRow(Value operand, size_t row, const Expr &position) const;
  /// One lane of codes for each column of each vector, as i32.
  scalar::LanesList loadCodes(const Expr &lane);
  Lanes loadCodes(const Expr &lane, int64_t vector);
  /// Four bytes of a row, in each lane.
  Value loadFour(size_t row, const Expr &first);
  /// The scale or the zero point of each column, as f32. Empty if `operand` is null.
  scalar::LanesList loadParameters(Value operand, const Expr &block);
  Value load(const Access &access, int64_t count);

  /// The sums of one block without its scales, as f32.
  Values multiplyFloats(const Expr &block);
  Values multiplyBytes(const Expr &block);
  Values addTurns(const Expr &block, ValueRange sums, Turn addTurn);
  Values addByteProducts(const Expr &first, int64_t count, ValueRange sums);
  Value addByteProduct(Value sum, Lanes codes, Lanes bytes);
  Lanes lookUp(Lanes codes);

  //===--- AArch64, in NeonBlocks.cpp ---===//

  /// One of the codes in each byte, less the bias.
  Value unpack(Value packed, int64_t part);
  /// Steps of one row, or of each, as words.
  Value loadSteps(size_t row, const Expr &first, int64_t count);
  Values loadSteps(const Expr &first, int64_t count);
  Value spread(Value x, Value above, int64_t first);
  /// The weights of the codes in one half of each word, without their scales.
  Lanes decodeStep(Value halves, int64_t half, const Lanes *zeroPoint);
  Values addFloatsByLane(const Expr &lane, ArrayRef<Lanes> zeroPoints, Values sums);
  Values addCodesByLane(const Expr &first, int64_t count, Values sums);
  Values addCodesByWidening(const Expr &first, int64_t count, Values sums);
  Values addCodesByMatrices(const Expr &first, int64_t count, Values sums);
  size_t countSums() const;
  /// For the lanes of one of the sums, an i32 of their rows, or a number of their columns.
  Value repeatForSum(size_t position, llvm::function_ref<Value(size_t row)> getWord);
  Lanes pickForSum(size_t position, ArrayRef<Lanes> vectors);
  void multiplyBytesOnNeon(const Expr &block, Sink add);

  LoopBuilder &loops;
  mlir::ImplicitLocOpBuilder &builder;
  NodeEmitter &nodes;
  ProductEmitter &products;
  ContractOp contraction;
  FuncOp kernel;
  TilesAttr tiles;
  const Target &target;
  EncodingAttr encoding;
  Instruction form;
  std::optional<NeonEmitter> neon;
  int64_t lanes, lanesPerBlock;
  /// What is taken off each code so that it fits the instruction.
  int64_t bias;
  /// On the stack, if a tile's totals do not fit the registers beside a block's sums.
  Value spilledTotals;
  ArrayRef<Shape> rows;
  ShapeRef columns;
};

} // namespace tenon
