// What the operators of attention layers share: heads, scores, rotation and linear attention.
#pragma once

#include "compiler/dialect/Attention.h"
#include "compiler/dialect/Compounds.h"

namespace tenon {

/// [batch, sequence, heads * size] as [batch, sequence, heads, size].
Value splitHeads(GraphBuilder &graph, Value x, const Expr &heads);
/// [batch, sequence, heads * size] as [batch, heads, sequence, size], and back.
Value toHeads(GraphBuilder &graph, Value x, const Expr &heads);
Value fromHeads(GraphBuilder &graph, Value x);

/// Attention in `type`, of operands of rank 4 whose extents are made to agree. Its first change is
/// the scale, by default 1 / sqrt(size).
Attention startAttention(GraphBuilder &graph, Value query, Value keys, Value values,
                         ElementType type, std::optional<double> scale);
/// Squeezes the scores into +-`cap` with a tanh, if that is positive.
void capScores(GraphBuilder &graph, Attention &attention, double cap);
/// Hides the keys for which `condition` is false. A query that sees none gives zeros.
void keepKeysIf(GraphBuilder &graph, Attention &attention, Value condition);
/// The scores after the first `changes`, or after all and the window if that is negative.
Value getScores(GraphBuilder &graph, Attention attention, int64_t changes = -1);

/// Turns pairs of elements of the last axis, as many as there are angles, and leaves the rest. A
/// pair is two neighbours if `isInterleaved`, and otherwise has one element in each half.
Value rotatePairs(GraphBuilder &graph, Value x, Value cosine, Value sine, bool isInterleaved);

/// A recurrence over the tokens, whose state is a matrix for each head. All but `state` start with
/// [batch, tokens, heads].
struct LinearAttention {
  Value query; ///< ends in [queries of a head, depth]
  Value key, value;
  Value decay; ///< a factor for the state or for each of its rows; or null
  Value rate;  ///< of the delta rule, with a last axis of 1; or null
  Value state; ///< [batch, heads, depth, width]

  /// The last state, and then for each token along a first axis the output and the state. After a
  /// failure the result may be empty.
  SmallVector<Value> run(GraphBuilder &graph) const;
  /// `output` times `scale`, or divided by sqrt(depth) if that is 0.
  Value scaleOutput(GraphBuilder &graph, Value output, double scale) const;
};

} // namespace tenon
