// How the result of an op lies in a buffer of its own, where layout wants another than row-major.
#pragma once

#include "compiler/dialect/Ops.h"

namespace tenon {

/// It names axes and no extents, so it holds for any part of the tensor too.
struct Storage {
  /// The axes from the outermost in memory to the innermost.
  SmallVector<int64_t> order;
  /// So many axes before the innermost have strides that are no multiples of 8 cache lines, which
  /// spreads their steps over the cache's sets.
  int64_t skewedAxes = 0;

  /// Row-major, unless the op that defines `value` says otherwise.
  static Storage of(Value value);
  void attach(Operation *op) const;

  Shape getStrides(TensorType type) const;
  /// The type of a buffer that has room for such a tensor.
  TensorType getBufferType(TensorType type) const;
};

} // namespace tenon
