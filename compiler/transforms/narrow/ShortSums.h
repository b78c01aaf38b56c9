// Arranges i8 weights so that their products with any u8 can be summed in 16 bits, which x86 does
// twice as fast as in 32. See ShortSums in dialect/NarrowProducts.h for what that takes.
#pragma once

#include "compiler/dialect/HostTensor.h"
#include "compiler/dialect/NarrowProducts.h"

namespace tenon::narrow {

/// The length of run that makes short sums fastest, if they beat sums in 32 bits. `weights` is
/// [depth..., columns], and its lane axis has `laneSteps` steps of four. At most `maxSpilled` more
/// steps may be spilled for each one that there is.
std::optional<int64_t> chooseRun(const HostTensor &weights, int64_t laneSteps, double maxSpilled);

/// Takes out of packed `panels` what breaks the promise for `sums.run`, and fills in the rest of
/// `sums`. Gives the panels and what follows them, as one row of bytes.
HostTensor spillLargeWeights(const HostTensor &panels, ShortSums &sums);

} // namespace tenon::narrow
