// Trees in which every test is the same one: whether an unsigned key is above a threshold. Keys
// order as the features do, and make a NaN the least or the greatest value.
#pragma once

#include "compiler/import/onnx/ml/Forest.h"

namespace tenon::onnx {

/// A key that is made for each row.
struct KeyColumn {
  bool isMissingGreatest;
  int64_t feature;

  auto operator<=>(const KeyColumn &) const = default;
};

/// Children come before their parents.
struct Split {
  static constexpr int64_t noTarget = -1, severalTargets = -2;

  bool isLeaf() const { return depth == 0; }

  /// The most tests between here and a leaf.
  int64_t depth = 0;
  KeyColumn column{};
  uint64_t threshold = 0;
  /// For keys up to the threshold, and above it.
  std::array<size_t, 2> children{};
  /// Of a leaf: its node in the forest.
  size_t leaf = 0;
  /// What the leaves from here on vote for.
  int64_t target = noTarget;
};

struct SplitForest {
  std::vector<Split> splits;
  std::vector<size_t> roots;
};

/// For features of `type`. Fails if the trees have a cycle.
llvm::Expected<SplitForest> makeSplits(const Forest &forest, ElementType type);

/// The keys of `x`, which is [rows, features], for `columns` in ascending order.
Value makeKeys(GraphBuilder &graph, Value x, ArrayRef<KeyColumn> columns);

} // namespace tenon::onnx
