// The functions that LiteRT computes in fixed point, with the same roundings at the same steps. One
// step off in an inner layer can be many at the output of a deep network.
#pragma once

#include "compiler/dialect/GraphBuilder.h"

namespace tenon::tflite {

/// An i32 `sum` times `scale`, over a positive `count`.
Value scaleMeanInFixedPoint(GraphBuilder &graph, Value sum, double scale, int64_t count);

/// Along the last axis of an 8-bit tensor whose steps are `scale`. The result is i32, in 256ths.
Value softmaxInFixedPoint(GraphBuilder &graph, Value x, double scale);

/// `x` is an 8-bit tensor without its zero point, and so is the result, but for saturation.
Value hardSwishInFixedPoint(GraphBuilder &graph, Value x, float inputScale, float outputScale);

} // namespace tenon::tflite
