// Convolutions whose groups are so narrow that a vector of results spans several. Layout, the
// schedule and the CPU's emitters agree on which those are.
#pragma once

#include "compiler/dialect/Reducing.h"
#include "compiler/dialect/ScheduleOps.h"

namespace tenon {

/// As a contraction, such a convolution keeps its filter as a matrix. A tile is then one vector of
/// channels at `rows` neighbouring positions, with the window's last axis unrolled.
inline bool hasNarrowGroups(Operation *op) {
  constexpr int64_t maxGroupWidth = 8, maxUnrolledSteps = 64;
  auto contraction = dyn_cast<ContractOp>(op);
  if (getGroupCount(op) == 1 || hasNarrowOperands(op) ||
      !isFloat(elementTypeOf(op->getResult(0))) ||
      (contraction && contraction.getEncoding().getPanel()))
    return false;
  Shape depth = getReductionExtents(op);
  if (depth.size() < 2)
    return false;
  std::optional<SmallVector<int64_t>> extents =
      getStaticShape({depth[depth.size() - 2], depth.back(),
                      floorDiv(shapeOf(op->getResult(0)).back(), getGroupCount(op))});
  if (!extents)
    return false;
  int64_t taps = (*extents)[0], channels = (*extents)[1], features = (*extents)[2];
  return taps > 0 && channels > 0 && llvm::isPowerOf2_64(features) &&
         std::max(channels, features) <= maxGroupWidth && taps <= maxUnrolledSteps / channels;
}

} // namespace tenon
