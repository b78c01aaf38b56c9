// Einstein summation, as transposes, reductions and matrix products.
#pragma once

#include "compiler/dialect/Compounds.h"

namespace tenon {

/// NumPy's einsum. The operands, of which there is at least one, are contracted from left to right.
Value einsum(GraphBuilder &graph, StringRef equation, ArrayRef<Value> operands);

} // namespace tenon
