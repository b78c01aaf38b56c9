// The part of the pass --tenon-recover-integer-ops that comes before differentiation.
#pragma once

#include "compiler/dialect/Ops.h"

namespace tenon::narrow {

/// Gives the quantized products of `function` the form that the pass does, so that simplifying
/// does not turn their weights into floats. Those that would be packed have no gradient in that
/// form, so they get `shieldCodes` instead.
void keepWeightsNarrow(FuncOp function);

} // namespace tenon::narrow
