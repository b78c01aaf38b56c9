// Ways of moving elements about that formats have in common, built from views and joins.
#pragma once

#include "compiler/dialect/Compounds.h"

namespace tenon {

/// Reshapes, working out the one extent that may be -1.
Value reshapeInferring(GraphBuilder &graph, Value input, Shape shape);

/// What a slice that runs backwards makes of a start before the first element.
enum class EarlyStart : uint8_t {
  TakesFirst,   ///< as ONNX specifies
  TakesNothing, ///< as in Python
};
inline int64_t getLowestStart(int64_t step, EarlyStart early) {
  return step < 0 && early == EarlyStart::TakesNothing ? -1 : 0;
}
/// Python's `[start:end:step]` on one axis: negative bounds count from the end, and both clamp.
Value sliceBetween(GraphBuilder &graph, Value input, int64_t axis, const Expr &start,
                   const Expr &end, int64_t step, EarlyStart early = EarlyStart::TakesFirst);

/// abc becomes abcabc.
Value tile(GraphBuilder &graph, Value input, int64_t axis, const Expr &count);
/// abc becomes aabbcc.
Value repeat(GraphBuilder &graph, Value input, int64_t axis, const Expr &count);
/// abc becomes cab, for a `shift` of 1.
Value roll(GraphBuilder &graph, Value input, int64_t axis, const Expr &shift);
/// A diagonal of the matrices in the last two axes; a positive `offset` is above the main one.
Value takeDiagonal(GraphBuilder &graph, Value x, int64_t offset = 0);

/// Turns each square of `block` by `block` pixels into the channels of one: [row, column, channel].
/// With `isChannelMajor`, they are [channel, row, column]. The images have rank 4, and
/// `channelAxis` is 1 or 3.
Value spaceToDepth(GraphBuilder &graph, Value images, int64_t channelAxis, int64_t block,
                   bool isChannelMajor = false);
/// The inverse.
Value depthToSpace(GraphBuilder &graph, Value images, int64_t channelAxis, int64_t block,
                   bool isChannelMajor = false);

} // namespace tenon
