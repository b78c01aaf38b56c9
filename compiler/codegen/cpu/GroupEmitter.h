// What the emitters of narrow groups share. Their vectors run across the groups, and a tile's sums
// wait on the stack for one epilogue.
#pragma once

#include "compiler/codegen/cpu/NodeEmitter.h"
#include "compiler/dialect/Contract.h"

namespace tenon {

class GroupEmitter {
protected:
  using Values = LoopBuilder::Values;

  /// The result's axes have the ids before these.
  enum LoopId : uint8_t { TileId = firstSplitId, ShareId, VectorId, LaneId, PositionId };

  /// The fewest rows of a window that make a block of a sum.
  static constexpr int64_t minBlockRows = 4;

  GroupEmitter(LoopBuilder &loops, ContractOp op, TilesAttr tiles, const Target &target);

  /// Runs `body` for the vectors of channels from `begin` to `end`, as far as there are any.
  void forEachVector(const Expr &begin, const Expr &end, LoopBuilder::Body body);
  /// The channels of the vector that is open.
  Expr getChannels() const { return firstChannel + Expr::index(LaneId, laneCount); }
  /// For each lane, one channel of its group. `own` is where that is, and `first` where channel 0
  /// is.
  Value loadInput(const Access &own, const Access &first, int64_t channel);
  void spillSums(ValueRange sums);
  /// Stores the result at `index`, whose sum is the spilled one that the loop `PositionId` is at.
  void emitEpilogue(ShapeRef index, int64_t positions);

  LoopBuilder &loops;
  mlir::ImplicitLocOpBuilder &builder;
  mutable ContractOp op;
  Matrices matrices;
  const Target &target;
  NodeEmitter nodes;
  ElementType type;
  ShapeRef shape;
  /// Of a whole vector; and what each group takes and gives.
  int64_t lanes, channels, features;
  /// Of the vector that is open.
  Expr firstChannel;
  int64_t laneCount = 0;

private:
  Value getSpillCell(const Expr &position);

  Program program;
  Value spill;
};

} // namespace tenon
