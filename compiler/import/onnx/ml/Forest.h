// Decision trees as the operators' attributes give them, and the ops that evaluate them.
#pragma once

#include "compiler/dialect/Compounds.h"

namespace tenon::onnx {

struct Forest {
  /// In the order in which ONNX numbers them.
  enum class Test : uint8_t { AtMost, Below, AtLeast, Above, Equal, Unequal, Member, Leaf };

  struct Vote {
    int64_t target;
    double weight;
  };

  /// Nodes may share a child, even across trees.
  struct Node {
    Test test = Test::Leaf;
    /// Whether a NaN passes. It always passes `Unequal`.
    bool passesMissing = false;
    int64_t feature = 0;
    /// The threshold, or the members of the set.
    SmallVector<double, 1> values;
    /// Where a row goes if it fails the test, and if it passes.
    std::array<size_t, 2> children{};
    SmallVector<Vote, 1> votes;
  };

  std::vector<Node> nodes;
  std::vector<size_t> roots;
  int64_t targetCount = 1;
  /// What a message calls a node.
  std::function<std::string(size_t)> describe;
};

struct Tally {
  /// [rows, targets], and 0 where no leaf has voted.
  Value scores;
  /// Whether a leaf has voted. It broadcasts to the scores.
  Value hasVotes;
};

struct TallyOptions {
  /// Add, Min or Max.
  Function combiner = Function::Add;
  /// Sums in f64, so that classes with the same votes tie in whatever order their trees come.
  bool keepsTies = false;
  bool needsHasVotes = false;
};

/// Combines the votes of the leaves that each row of `x`, which is f32 or f64, ends in. Children,
/// roots and targets must be in range. A cycle is an error.
Tally tallyVotes(GraphBuilder &graph, Forest forest, Value x, const TallyOptions &options);

} // namespace tenon::onnx
