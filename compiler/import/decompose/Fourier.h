// The discrete Fourier transform, as matrix products of real tensors.
#pragma once

#include "compiler/dialect/Compounds.h"

namespace tenon {

/// The first `count` frequencies along the last axis, whose extent must be constant. A null
/// imaginary part of the signal is zero. The inverse transform is not scaled.
ComplexParts fourierTransform(GraphBuilder &graph, ComplexParts signal, int64_t count,
                              bool inverse);

} // namespace tenon
