// Connectionist temporal classification, of Graves et al.
#pragma once

#include "compiler/dialect/Compounds.h"

namespace tenon {

/// For each sample, the logarithm of the probability that its first `durations` steps spell its
/// first `lengths` labels, by any alignment. `logarithms` is [steps, batch, classes], and `labels`
/// i64[batch, longest].
Value sumAlignments(GraphBuilder &graph, Value logarithms, Value durations, Value labels,
                    Value lengths, int64_t blank);

} // namespace tenon
