// Which rows of its operands an op of a convolutional network reads for some rows of its result.
// Rows are axis 1, after the batch.
#pragma once

#include "compiler/dialect/GraphBuilder.h"

namespace tenon {

constexpr int64_t rowAxis = 1;

/// The rows from `begin` up to `end`.
struct Rows {
  int64_t begin, end;

  int64_t count() const { return end - begin; }
};

/// 0 unless `value` has a static number of rows, and channels after them.
int64_t countRows(Value value);

/// Row r of the result reads `span` rows of the first `operands` from r * stride - before on, as
/// far as they exist. The op reads all of its other operands.
struct RowMap {
  /// Nothing for an op that cannot compute some rows alone.
  static std::optional<RowMap> of(Operation *op);

  /// With the rows of padding, which may be negative or past the last.
  Rows getPaddedRows(Rows result) const {
    return {result.begin * stride - before, (result.end - 1) * stride - before + span};
  }

  unsigned operands = 1;
  int64_t stride = 1, span = 1, before = 0;
};

/// A copy of `op` that gives `count` rows. `padding` is how many of those that it reads lie before
/// and after the rows that `operands` have.
Value cloneForRows(GraphBuilder &graph, Operation *op, ValueRange operands, int64_t count,
                   std::pair<int64_t, int64_t> padding);

} // namespace tenon
