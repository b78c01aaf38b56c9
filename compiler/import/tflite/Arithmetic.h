// What TFLite's operators share: fused activations, padding, and their way of quantizing.
#pragma once

#include "compiler/import/decompose/Quantized.h"
#include "compiler/import/decompose/Windows.h"
#include "compiler/import/tflite/Invocation.h"

namespace tenon::tflite {

using Activation = stored::ActivationFunctionType;

/// Applies a fused activation to plain numbers.
Value activate(GraphBuilder &graph, Value x, Activation activation);

/// A window that slides over `extents`. After a failure it must not be used.
Window makeWindow(GraphBuilder &graph, ShapeRef extents, stored::Padding padding, Axes sizes,
                  Axes strides, Axes dilations);

/// The transposed convolution from `x` to the spatial extents `target`, where `window` is that of
/// the convolution the other way. `filter` is [C, F, window...].
Value convolveTransposedTo(GraphBuilder &graph, Value x, Value filter, Window window,
                           ShapeRef target);

/// The f32 numbers that a quantized tensor stands for.
Value toReal(GraphBuilder &graph, Value q, const Quantization &quantization);
/// The nearest integers of a quantized format. Ties go away from zero.
Value fromReal(GraphBuilder &graph, Value x, const TensorFormat &format);
/// A quantized input without its zero point, in i32.
Value centered(GraphBuilder &graph, Invocation &node, size_t index);

/// The integers of the first output that stand for the numbers from `low` to `high`.
QuantizedRange getOutputRange(Invocation &node, float low, float high);
/// Those that a fused activation leaves.
QuantizedRange getOutputRange(GraphBuilder &graph, Invocation &node,
                              Activation activation = Activation::NONE);

/// What a hybrid operator, which has float inputs and quantized weights, makes of an input: 8-bit
/// integers, with a scale and a zero point for each slice along the axes from `firstAxis` on.
struct DynamicQuantization {
  DynamicQuantization(GraphBuilder &graph, Value x, int64_t firstAxis, bool isAsymmetric);
  Value toReal(GraphBuilder &graph) const { return dequantize(graph, integers, scale, zeroPoint); }

  Value integers, scale;
  Value zeroPoint; ///< null if symmetric
};

/// A bias as floats, though it may be stored as wide integers with a scale.
Value realBias(GraphBuilder &graph, Invocation &node, size_t index);

} // namespace tenon::tflite
