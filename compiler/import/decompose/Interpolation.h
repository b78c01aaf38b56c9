// Reading a tensor between its elements.
#pragma once

#include "compiler/dialect/Compounds.h"

namespace tenon {

enum class Interpolation : uint8_t { Nearest, Linear, Cubic };

/// How many elements on each side of a point take part in it, for linear and cubic interpolation.
inline int64_t getRadius(Interpolation mode) { return mode == Interpolation::Cubic ? 2 : 1; }

/// The weight of an element at a signed distance from the point. `sharpness` is the parameter of
/// Keys' cubic kernel.
Value weighByDistance(GraphBuilder &graph, Interpolation mode, Value distance,
                      double sharpness = -0.75);

struct Sampling {
  /// What lies beyond the ends of an axis.
  enum Outside : uint8_t { Zeros, Edge, MirrorAtCenter, MirrorAtRim };

  Interpolation mode = Interpolation::Linear;
  Outside outside = Zeros;
  Function combine = Function::Add; ///< for the weighted elements
};

/// Like GraphBuilder::gather, but those of the coordinates that are floats are interpolated.
/// Elements sit at whole numbers. `input` holds floats, and its axes are shorter than 2^31.
Value sample(GraphBuilder &graph, Value input, ArrayRef<Value> coordinates, Axes axes,
             ShapeRef shape, const Sampling &sampling);

/// Samples a channels-last image at the points of [N, positions..., coordinates].
Value sampleGrid(GraphBuilder &graph, Value x, Value grid, const Sampling &sampling,
                 bool alignsCorners);

/// The grid that the matrices `theta` make of the points of an image [N, C, spatial...].
Value makeAffineGrid(GraphBuilder &graph, Value theta, ShapeRef size, bool alignsCorners);

} // namespace tenon
