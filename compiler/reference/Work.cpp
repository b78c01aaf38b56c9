// Counts in doubles, which cannot overflow.
#include "compiler/reference/Work.h"

#include "compiler/dialect/Reducing.h"

namespace tenon {
namespace {

/// Even an empty tensor has its other axes listed.
double getVolume(ShapeRef shape) {
  double volume = 1;
  for (const Expr &extent : shape)
    volume *= extent.isConstant() ? std::max(double(extent.getConstantTerm()), 1.0) : INFINITY;
  return volume;
}

/// How many operand elements go into each element of the result.
double getWorkPerElement(Operation *op) {
  if (isa<ScanOp>(op))
    return 1;
  if (auto sort = dyn_cast<SortOp>(op))
    return 32 * getVolume(shapeOf(sort.getKeys())) / getVolume(shapeOf(sort));
  // This also keeps folding from calling a user's function, which only some commands have.
  if (isa<Composite, ExternOp>(op))
    return INFINITY;
  if (isa<Reducing>(op) && !isa<Normalization>(op))
    return getVolume(getReductionExtents(op));
  if (auto scatter = dyn_cast<ScatterOp>(op))
    return 1 + getVolume(shapeOf(scatter.getUpdates())) / getVolume(shapeOf(scatter));
  return 1;
}

} // namespace

double estimateWork(Operation *op) {
  /// Starting on an op takes as long as this many elements.
  constexpr double overhead = 128;
  double own = overhead, nested = 0;
  for (Value result : op->getResults())
    own += getVolume(shapeOf(result)) * getWorkPerElement(op);
  for (mlir::Region &region : op->getRegions())
    for (Operation &inner : region.front())
      nested += estimateWork(&inner);
  if (auto loop = dyn_cast<LoopOp>(op))
    nested *= loop.hasCount() ? getVolume(loop.getTripCount()) : INFINITY;
  return std::isnan(own) ? INFINITY : own + nested;
}

} // namespace tenon
