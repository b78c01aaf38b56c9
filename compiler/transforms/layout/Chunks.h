// Cuts an axis that is summed into chunks of a fixed length, which threads can share.
#pragma once

#include "compiler/dialect/Compounds.h"

namespace tenon {

struct Chunks {
  /// The axis has become two: the chunks, and the positions in each.
  Value whole;
  /// What they leave of the axis, or null if that is sure to be nothing.
  Value rest;
};

inline Chunks cutIntoChunks(GraphBuilder &graph, Value input, int64_t axis, int64_t length) {
  Expr extent = shapeOf(input)[axis], count = floorDiv(extent, length), done = count * length;
  Value whole = reshapeAxes(graph, graph.sliceAxis(input, axis, 0, done), axis, 1, {count, length});
  return {whole, done == extent ? Value() : graph.sliceAxis(input, axis, done, extent - done)};
}

} // namespace tenon
