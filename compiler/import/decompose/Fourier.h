// The discrete Fourier transform, as matrix products of real tensors.
#pragma once

#include "compiler/dialect/GraphBuilder.h"

namespace tenon {

/// The parts of a complex tensor. A null `imaginary` is zero.
struct ComplexParts {
  Value real, imaginary;
};

/// The first `count` frequencies along the last axis, whose extent must be constant. The inverse
/// transform is not scaled.
ComplexParts fourierTransform(GraphBuilder &graph, ComplexParts signal, int64_t count,
                              bool inverse);

} // namespace tenon
