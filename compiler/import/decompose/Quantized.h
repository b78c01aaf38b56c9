// The arithmetic of quantized tensors, whose integer q stands for (q - zeroPoint) * scale.
//
// A quantized matmul or convolution is the ordinary one of `removeZeroPoint` of each operand,
// padded with 0. Layout finds the 8-bit tensors beneath, and multiplies those.
#pragma once

#include "compiler/dialect/GraphBuilder.h"

namespace tenon {

// Scales and zero points broadcast to the tensor that they belong to. A null zero point is 0.

/// q - zeroPoint, in i32.
Value removeZeroPoint(GraphBuilder &graph, Value q, Value zeroPoint);
/// (q - zeroPoint) * scale, in f32 or f64.
Value dequantize(GraphBuilder &graph, Value q, Value scale, Value zeroPoint);

/// Which way a number goes that lies halfway between two integers.
enum class Ties : uint8_t { ToEven, AwayFromZero };

/// round(scaled) + zeroPoint, saturated. `scaled` is a float that has been divided by the scale.
Value quantize(GraphBuilder &graph, Value scaled, Value zeroPoint, ElementType type,
               Ties ties = Ties::ToEven);

/// How TFLite multiplies an integer by a scale that it holds as 31 bits and a shift.
enum class FixedPointRounding : uint8_t {
  /// The high half of the product with ties upwards, and then the shift with ties away from zero.
  Twice,
  /// After the shift, with ties upwards.
  Once,
};

/// An i32 tensor times `scales`: one number, or one for each index of the last axis.
Value rescale(GraphBuilder &graph, Value x, ArrayRef<double> scales,
              FixedPointRounding rounding = FixedPointRounding::Twice);

/// The integers that a result may take, after its fused activation.
struct QuantizedRange {
  ElementType type;
  int64_t zeroPoint, lowest, highest;
};

/// rescale(x) + zeroPoint, clamped and converted. It is cheaper than those steps apart.
Value requantize(GraphBuilder &graph, Value x, ArrayRef<double> scales, const QuantizedRange &range,
                 FixedPointRounding rounding = FixedPointRounding::Twice);

} // namespace tenon
