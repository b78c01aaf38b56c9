// What the passes that work band by band share.
#pragma once

#include "compiler/dialect/GraphBuilder.h"

namespace tenon {

/// Each band reads the right-hand sides anew, which takes this many rows to pay for.
constexpr int64_t minBandRows = 48;
/// For rows of unknown length: a multiple of the height of most tiles.
constexpr int64_t assumedBandRows = 96;

/// A part of a tensor.
struct Box {
  Shape starts, shape;

  Box with(size_t axis, const Expr &start, const Expr &extent) const {
    Box box = *this;
    box.starts[axis] = start;
    box.shape[axis] = extent;
    return box;
  }
};

/// The part `box` of `value`. Slicing under a broadcast lets all bands share what they repeat.
Value sliceUnderBroadcast(GraphBuilder &graph, Value value, const Box &box);

} // namespace tenon
