// Arranges i8 weights so that their products with any u8 can be summed in 16 bits, which x86 does
// twice as fast as in 32. See the runs of #tenon.encoding for what that takes.
#pragma once

#include "compiler/dialect/HostTensor.h"
#include "compiler/dialect/Ops.h"

namespace tenon::narrow {

/// The length of run that makes short sums fastest, if they beat sums in 32 bits. `weights` is
/// [depth..., columns], and its lane axis has `laneSteps` steps of four. With `isBesideDots`,
/// another variant has no use for runs.
std::optional<int64_t> chooseRun(const HostTensor &weights, int64_t laneSteps, bool isBesideDots);

/// Takes out of `panels` what breaks the promise for `run`, and gives it as the `spilled` operands
/// of a tenon.contract.
SmallVector<HostTensor> spillLargeWeights(HostTensor &panels, int64_t run);

} // namespace tenon::narrow
