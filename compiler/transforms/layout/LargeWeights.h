// Cuts up weights that are too large for a device to bind.
#pragma once

#include "compiler/dialect/Ops.h"

namespace tenon {

/// Where a gather, matmul or convolution has a weight of over `limit` bytes, or where only a part
/// of such a weight is used, puts smaller constants in its place. Other uses keep the whole.
void splitLargeWeights(ModuleOp module, int64_t limit);

} // namespace tenon
