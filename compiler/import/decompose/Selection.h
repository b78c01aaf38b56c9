// Operators that pick elements by their values, so that the extent of the result depends on data.
#pragma once

#include "compiler/dialect/Compounds.h"

namespace tenon {

/// The ascending row-major positions, in i64, at which a bool tensor is true. Their number is a new
/// size named after `hint`, unless the mask is constant.
Value findTrue(GraphBuilder &graph, Value mask, StringRef hint);

/// The coordinates of the elements that are not zero, in row-major order: i64[count, rank].
Value findNonZero(GraphBuilder &graph, Value input);

/// Integers that are ordered as the floats are, with one zero, and one NaN above infinity.
Value toOrderedBits(GraphBuilder &graph, Value x);

/// The distinct slices along an axis. All but `values` are i64 vectors.
struct Distinct {
  Value values;
  Value firstPositions; ///< where each first occurs in the input
  Value inverse;        ///< which of them each slice of the input is
  Value counts;
};

/// In ascending lexicographic order if `sorted`, and otherwise in that of their first occurrence.
/// NaNs are above infinity, and with `joinsNans` they are all one value.
Distinct findDistinct(GraphBuilder &graph, Value input, int64_t axis, bool sorted,
                      bool joinsNans = true);
/// The same for slices that equal their neighbours.
Distinct findRuns(GraphBuilder &graph, Value input, int64_t axis);

} // namespace tenon
