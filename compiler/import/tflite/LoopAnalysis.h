// Finds what a WHILE leaves alone and what it only counts with. A loop whose length is known can be
// differentiated, and its counter slices where data would gather.
#pragma once

#include "compiler/import/tflite/File.h"
#include "compiler/import/tflite/Invocation.h"

namespace tenon::tflite {

/// An `index` is that of one of the loop's inputs.
class LoopAnalysis {
public:
  /// `callees` are the subgraphs of the condition and of the body.
  LoopAnalysis(Invocation &node, ArrayRef<int64_t> callees);

  bool isInvariant(size_t index) const;

  struct Counter {
    Expr start;
    int64_t step;
  };
  /// For a value that starts as a known integer, and to which the body adds a positive constant.
  std::optional<Counter> findCounter(size_t index);
  std::optional<Expr> countTrips();

private:
  std::optional<Expr> findInitial(size_t index);
  /// A known integer that is the same in every iteration.
  std::optional<Expr> findFixed(const stored::SubGraph &subgraph, int64_t index);
  /// For how many iterations a tensor of the condition is true.
  std::optional<Expr> countWhileTrue(int64_t tensor, int depth);

  Invocation &node;
  const File &file;
  const stored::SubGraph &condition, &body;
  SmallVector<int64_t> inputs, outputs;
};

} // namespace tenon::tflite
