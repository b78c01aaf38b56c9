// Concat and pad are piecewise: which operand supplies an element changes at a seam. Kernels cut
// their loops there instead of branching for each element.
#pragma once

#include "compiler/dialect/Ops.h"

namespace tenon {

/// The first coordinate of a new piece.
struct Seam {
  unsigned axis;
  Expr position;
};

/// For a concat, the start of each operand but the first. For a pad, the start and the end of the
/// input on each padded axis. Other ops have none.
SmallVector<Seam> getSeams(Operation *op);

/// The coordinates at which each operand of a concat, or the input of a pad, starts in the result.
SmallVector<Shape> getPieceOrigins(Operation *op);

/// The loop indices of a kernel that computes `root`, with each axis as its id.
Shape getDomainIndices(Value root);

/// Whether `coordinate` is always at or past `seam`, or always before it.
std::optional<bool> isPastSeam(const Expr &coordinate, const Expr &seam);

/// The value of one loop index at which a coordinate crosses a seam.
struct Cut {
  unsigned index;
  Expr position;
  bool isAscending; ///< whether the coordinate is past the seam from there on, or up to there
};

std::optional<Cut> findCut(const Expr &coordinate, const Expr &seam);

} // namespace tenon
