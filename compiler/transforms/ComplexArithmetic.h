// The complex functions, spelled out in real ops.
#pragma once

#include "compiler/dialect/Compounds.h"

namespace tenon {

/// Applies a function of Functions.def that takes one or two complex operands and gives a complex
/// result.
ComplexParts applyComplex(GraphBuilder &graph, Function function, ArrayRef<ComplexParts> operands);

} // namespace tenon
