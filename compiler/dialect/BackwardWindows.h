// Runs a sliding window backwards without inserting zeros between its positions.
//
// With stride s, write a coordinate of the input as q * s + r: block q, phase r. Offset j * s + r
// of the window at position q - j falls there. So each phase is a window of stride 1 over the
// positions, and the phases, interleaved, are the input.
#pragma once

#include "compiler/dialect/Compounds.h"

namespace tenon {

/// A stride beyond the end of its axis reaches no second position, so any such stride will do. This
/// gives the least, which has the fewest phases.
SmallVector<int64_t> limitStrides(Axes strides, ShapeRef extents);

/// Consecutive phases that are under equally many offsets of the window.
struct PhaseRun {
  int64_t first, count, taps;
};

/// One axis of a window, for the coordinates [origin, origin + extent) of its input.
class Phases {
public:
  /// `span` is the distance from the window's first element to just past its last.
  Phases(int64_t span, int64_t stride, const Expr &origin, const Expr &extent);

  /// The phases that the window reaches; any others are skipped by the stride.
  int64_t getCount() const { return std::min(span, stride); }
  /// The most offsets that fall on one phase.
  int64_t getTaps() const { return llvm::divideCeilSigned(span, stride); }
  /// One run, or two if the stride does not divide the span.
  SmallVector<PhaseRun, 2> getRuns() const;
  Expr getBlocks() const { return blocks; }

  /// Of a tensor with an element for each position, gives element `q - j` at
  /// `q - firstBlock + getTaps() - 1 - j`, and zero where there is no such position.
  Value align(GraphBuilder &graph, Value positions, int64_t axis) const;
  /// The part of an aligned tensor that a run reads.
  Value select(GraphBuilder &graph, Value aligned, int64_t axis, const PhaseRun &run) const;
  /// Turns axes `axis` and `axis + 1`, the blocks and their phases, into the wanted coordinates.
  Value interleave(GraphBuilder &graph, Value phases, int64_t axis) const;

private:
  int64_t span, stride;
  Expr origin, extent, firstBlock, blocks;
};

/// The transpose of a convolution with `filter`, whose result is `positions`: the part of its input
/// that starts at `origin` and has `extents`, on the spatial axes. An element reaches only what its
/// window covers, even if it is NaN.
Value convolveBackwards(GraphBuilder &graph, Value positions, Value filter, Axes strides,
                        Axes dilations, int64_t groups, ShapeRef origin, ShapeRef extents);

} // namespace tenon
