// The loops over depth of a register tile whose weights are codes in blocks.
#pragma once

#include "compiler/codegen/cpu/MicroKernels.h"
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

  Lanes wrap(Value value) const { return {&builder, &target, value}; }
  /// Of the left-hand side, its scales or its sums.
  Access locateInRow(Value operand, size_t row, const Expr &position) const;
  /// One lane of codes for each column of each vector, as i32.
  scalar::LanesList loadCodes(const Expr &lane);
  /// The scale or the zero point of each column, as f32. Empty if `operand` is null.
  scalar::LanesList loadParameters(Value operand, const Expr &block);
  Value load(const Access &access, int64_t count);

  /// The sums of one block without its scales, as f32.
  Values multiplyFloats(const Expr &block);
  Values multiplyBytes(const Expr &block);
  /// Adds the products of `count` lanes of codes from `first` on.
  Values addByteProducts(const Expr &first, int64_t count, ValueRange sums);
  Value addByteProduct(Value sum, Lanes codes, Lanes bytes);
  Lanes lookUp(Lanes codes);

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
  int64_t lanes, lanesPerBlock;
  /// What is taken off each code so that it fits the instruction.
  int64_t bias;
  /// On the stack, if a tile's totals do not fit the registers beside a block's sums.
  Value spilledTotals;
  ArrayRef<Shape> rows;
  ShapeRef columns;
};

} // namespace tenon
