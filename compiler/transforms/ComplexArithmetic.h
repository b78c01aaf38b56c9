// The complex functions, spelled out in real ops.
#pragma once

#include "compiler/dialect/GraphBuilder.h"

namespace tenon {

/// A complex tensor as two real ones of its shape.
struct ComplexParts {
  Value real, imaginary;
};

/// Applies a function of Functions.def that takes one or two complex operands and gives a complex
/// result.
ComplexParts applyComplex(GraphBuilder &builder, Function function,
                          ArrayRef<ComplexParts> operands);

} // namespace tenon
