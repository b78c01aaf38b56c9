// Extents that depend on which branch of an if is taken, and on nothing else that it computes.
#pragma once

#include "compiler/dialect/GraphBuilder.h"

namespace tenon {

class BranchExtents {
public:
  BranchExtents(GraphBuilder &graph, IfOp branches) : graph(graph), branches(branches) {}

  /// The extent itself if the two are equal, or else a size that gets its value before the if. The
  /// same pair gives the same size.
  Expr choose(const Expr &ifTrue, const Expr &ifFalse);
  /// At the builder's position in a branch, `value` with the chosen `shape`, which it has there.
  Value restate(Value value, ShapeRef shape);
  /// What a branch yields, as it was before `restate`.
  Value findOriginal(Value yielded);

private:
  struct Choice {
    Expr ifTrue, ifFalse, size;
  };

  GraphBuilder &graph;
  IfOp branches;
  SmallVector<Choice> choices;
};

} // namespace tenon
