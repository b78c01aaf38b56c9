// Resizing of images and other grids, one axis at a time.
#pragma once

#include "compiler/import/decompose/Interpolation.h"

namespace tenon {

/// A scale as an exact fraction, so that a point midway between two elements is found to be so.
struct Ratio {
  /// The simplest fraction that rounds to `scale`, which lies between 2^-24 and 2^24.
  static Ratio approximate(float scale);
  std::optional<double> getConstant() const;

  Expr numerator, denominator;
};

/// floor(extent * scale), with the product rounded to f32 first.
Expr scaleExtent(const Expr &extent, float scale);

struct ResizeOptions {
  /// Where result position i lies in the input, which has n elements and is scaled by s.
  enum Mapping : uint8_t {
    HalfPixel,          ///< (i + 1/2) / s - 1/2
    HalfPixelSymmetric, ///< the same, but centered if n * s is not whole
    HalfPixelOrZero,    ///< the same, but 0 for a result of one element
    HalfPixelUnshifted, ///< (i + 1/2) / s
    AlignCorners,       ///< the first and the last element of the result lie at those of the input
    Asymmetric,         ///< i / s
    Region,             ///< the ends of the result lie at the ends of a region
  };
  enum Rounding : uint8_t { TiesDown, TiesUp, Down, Up, UpIfShrinking };

  Interpolation mode = Interpolation::Nearest;
  Mapping mapping = HalfPixel;
  Rounding rounding = TiesDown; ///< for Nearest
  double sharpness = -0.75;     ///< for Cubic
  bool antialias = false;       ///< widens the kernel when shrinking
  bool excludeOutside = false;  ///< elements beyond the edge count for nothing, not as the edge
  double fill = 0;              ///< for the parts of a Region outside the input
};

struct ResizedAxis {
  int64_t axis;
  Expr extent;
  Ratio scale{1, 1};
  /// In place of `scale`: an f32 scalar that only the run knows.
  Value runTimeScale;
  Value regionStart, regionEnd; ///< for Region: scalars, where the input spans 0 to 1
};

Value resize(GraphBuilder &graph, Value input, ArrayRef<ResizedAxis> axes,
             const ResizeOptions &options);

} // namespace tenon
