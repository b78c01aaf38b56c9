// The parts of a tenon.attention, and the formulas that define it. Layout and autodiff apply the
// same ones to one band at a time.
#pragma once

#include "compiler/dialect/GraphBuilder.h"

namespace tenon {

/// See Ops.td.
struct Attention {
  /// A function of the scores, which are its operand `position`, and of the `others`.
  struct Change {
    Function function;
    int64_t position = 0;
    SmallVector<Value, 2> others;
  };

  Value query, keys, values;
  SmallVector<Change> changes;
  std::optional<Expr> first, last;
  Blind blind = Blind::NaN;

  static Attention of(AttentionOp op) { return of(op, op->getOperands()); }
  /// With `operands` in place of the op's own.
  static Attention of(AttentionOp op, ValueRange operands);

  TypeOrError inferType() const;
  /// Creates the op. It converts the others of each change, and broadcasts them to the scores.
  Value build(GraphBuilder &graph) const;

  Shape getScoreShape() const;
  /// How many heads share their keys and values.
  int64_t getGroupSize() const;
  /// With a group size above 1, `x` with its heads as [groups, heads of a group]. Keys and values
  /// have 1 of the latter.
  Value group(GraphBuilder &graph, Value x) const;

  /// Applies the changes and the window to a part of the scores that starts at `row` and `key`.
  /// `getPart` gives that part of one of the others.
  Value change(GraphBuilder &graph, Value scores, const Expr &row, const Expr &key,
               llvm::function_ref<Value(Value)> getPart) const;
  /// The weights of whole rows of changed scores.
  Value weigh(GraphBuilder &graph, Value scores) const;
};

} // namespace tenon
