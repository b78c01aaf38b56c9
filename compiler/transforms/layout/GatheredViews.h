// Lays out what gathers read, as for sampling an image whose channels come first.
#pragma once

#include "compiler/dialect/Ops.h"

namespace tenon {

/// Where gathers take whole rows of a transposed tensor, and take each several times, stores that
/// tensor with its rows contiguous.
void copyGatheredViews(FuncOp function);

} // namespace tenon
