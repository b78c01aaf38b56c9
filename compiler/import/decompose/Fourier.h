// The discrete Fourier transform, as matrix products of real tensors.
#pragma once

#include "compiler/dialect/Compounds.h"

namespace tenon {

/// The first `wanted` frequencies along the last axis. A null
/// imaginary part of the signal is zero. The inverse transform is not scaled.
ComplexParts fourierTransform(GraphBuilder &graph, ComplexParts signal, const Expr &wanted,
                              bool inverse);

} // namespace tenon
