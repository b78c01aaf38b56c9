// Cuts a tenon.attention into bands of queries, each with the range of keys that it sees. The
// forward pass and the gradient are both loops over these.
#pragma once

#include "compiler/dialect/Attention.h"
#include "compiler/transforms/layout/Bands.h"

namespace tenon {

/// Its tensors have the grouped heads of `Attention::group`, and so all one rank. A band is a box
/// of the scores.
class AttentionBands {
public:
  /// A band holds `liveScores` tensors of its size at once. If a row has more than `chunk` keys, it
  /// takes them so many at a time; 0 is for never.
  AttentionBands(GraphBuilder &graph, const Attention &attention, int64_t liveScores,
                 int64_t chunk = 0);

  /// Whether all the scores fit one band, and no key can be skipped.
  bool isWhole() const;
  bool takesChunks() const { return hasChunks; }

  /// What the bands give between them: a tensor of `shape`, in which `isKeyed` puts keys in the
  /// place of queries. Where it lacks an axis that bands divide, it is their sum.
  struct Result {
    Shape shape;
    bool isKeyed = false;
  };
  using Body = llvm::function_ref<SmallVector<Value>(const Box &band)>;
  /// `body` gives each result's part for one band, which for keyed ones has all keys.
  SmallVector<Value> forEach(ArrayRef<Result> results, Body body);

  /// The band's part of a tensor of queries, and of one of keys.
  Value getRows(Value x, const Box &band);
  Value getKeys(Value x, const Box &band);
  /// Its part of an operand of a change, which is not grouped.
  Value getScores(Value other, const Box &band);

  const Box whole;
  const size_t rowAxis;

private:
  void chooseSteps(int64_t keys, int64_t bytesPerScore);
  void measureMasks();
  SmallVector<Value> split(const Box &box, size_t axis, ArrayRef<Result> results, Body body);
  Box findKeys(const Box &box);
  Value takeBox(Value value, Box box);
  Value recompute(Value value, const Box &box);

  GraphBuilder &graph;
  const Attention &attention;
  Operation *anchor;
  bool hasChunks = false, skips = false;
  /// For each axis up to the rows', how much of it a band has.
  Shape steps;
  /// Where a mask that is data tells which keys each row needs: the first, and the one after the
  /// last.
  Value firstNeeded, endNeeded;
};

} // namespace tenon
