// The parts of a tiled kernel that weights arranged for ShortSums call for.
#pragma once

#include "compiler/codegen/cpu/Products.h"

namespace tenon {

class ShortSumEmitter {
public:
  using Values = LoopBuilder::Values;

  ShortSumEmitter(LoopBuilder &loops, ProductEmitter &products, const ShortSums &layout,
                  const MatrixSizes &sizes, const Tiling &tiling, const Target &target);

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
  /// An i32 of the tables that follow the panels.
  Expr readTable(unsigned slot, int64_t offset, const Expr &position);

  LoopBuilder &loops;
  mlir::ImplicitLocOpBuilder &builder;
  ProductEmitter &products;
  const Target &target;
  ShortSums layout;
  int64_t steps;
  mlir::VectorType wideType, shortType;
  /// On the stack: what each run starts from, and a tile's sums in 32 bits.
  Value offsets, totals;
  Values initialTotals;
  /// Where the current columns begin.
  Shape starts;
};

} // namespace tenon
