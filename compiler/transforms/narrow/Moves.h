// Looks through the views and zero padding between a contraction and the arithmetic that makes its
// operand, so that they can be applied to the narrow tensor beneath that arithmetic instead.
#pragma once

#include "compiler/dialect/GraphBuilder.h"

namespace tenon::narrow {

inline bool isByte(ElementType type) { return type == ElementType::I8 || type == ElementType::U8; }

/// The operand of a map that applies `function`; null for any other value.
Value getMapInput(Value value, Function function, unsigned position = 0);

/// Like `matchNumber`, but also where the one element has not been folded to a constant yet.
std::optional<double> getNumber(Value value);

/// Until it ends, builds ops as part of the node that makes `value`, whose kernel they will join.
class BesideProducer {
public:
  BesideProducer(GraphBuilder &graph, Value value)
      : graph(graph), guard(graph.getOpBuilder()), previous(graph.getLocation()) {
    graph.getOpBuilder().setInsertionPointAfterValue(value);
    graph.setLocation(value.getLoc());
  }
  ~BesideProducer() { graph.setLocation(previous); }

private:
  GraphBuilder &graph;
  mlir::OpBuilder::InsertionGuard guard;
  Location previous;
};

/// A tensor, and the views and pads with 0 that are applied to it.
class Moves {
public:
  explicit Moves(Value result);

  Value getSource() const { return source; }
  bool hasPad() const;
  /// The same moves of another tensor of the source's shape, with `fill` as the padding.
  Value apply(GraphBuilder &graph, Value tensor, Value fill = {}) const;
  /// `parameter` has the source's shape, and is moved as operand `position` of `contraction` is.
  /// If it is then the same for all terms of each sum, gives it in a shape that broadcasts to the
  /// sums. Padding counts as having any value that the rest agrees on.
  Value factorOut(GraphBuilder &graph, Value parameter, Operation *contraction,
                  unsigned position) const;

private:
  Value source;
  /// From the last applied to the first.
  SmallVector<Operation *> ops;
};

/// cast(bytes) - zeroPoint in i32. The zero point has the same shape, and is null if it is 0.
struct Centered {
  Value bytes, zeroPoint;
};
/// Also finds such a value under a cast to f32.
std::optional<Centered> matchCentered(Value value);

/// Whether a contraction has no terms or no results, and so nothing to narrow.
bool isEmptyContraction(Operation *op);

} // namespace tenon::narrow
