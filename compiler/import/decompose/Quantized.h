// The arithmetic of quantized tensors, whose integer q stands for (q - zeroPoint) * scale.
//
// A quantized matmul or convolution is the ordinary one of `removeZeroPoint` of each operand,
// padded with 0. Layout finds the 8-bit tensors beneath, and multiplies those.
#pragma once

#include "compiler/dialect/Compounds.h"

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

struct QuantizedTensor {
  Value codes, scale, zeroPoint;
};

/// As u8, with the scale and zero point that just cover 0 and all of `x`.
QuantizedTensor quantizeDynamically(GraphBuilder &graph, Value x);
/// The matmul of what two tensors stand for, summed in integers.
Value multiplyQuantized(GraphBuilder &graph, const QuantizedTensor &lhs,
                        const QuantizedTensor &rhs);

/// A scale as TFLite holds it: mantissa * 2^(exponent - 31). The mantissa fills an i32, unless the
/// scale is 0 or not finite, which makes it 0.
struct Multiplier {
  explicit Multiplier(double scale);

  int64_t mantissa = 0;
  int exponent = 0;
};

/// An i32 tensor times `scales`: one number, or one for each index of the last axis. As in TFLite
/// it rounds twice: the high half of the product with ties upwards, and then the shift with ties
/// away from zero.
Value rescale(GraphBuilder &graph, Value x, ArrayRef<double> scales);

/// The integers that a result may take, after its fused activation.
struct QuantizedRange {
  ElementType type;
  int64_t zeroPoint, lowest, highest;
};

/// Adds the zero point to an i32 tensor, clamps and converts.
Value saturate(GraphBuilder &graph, Value x, const QuantizedRange &range);
/// `rescale` and then `saturate`, but cheaper.
Value requantize(GraphBuilder &graph, Value x, ArrayRef<double> scales,
                 const QuantizedRange &range);

} // namespace tenon
