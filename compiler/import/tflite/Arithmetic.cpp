// Follows LiteRT's reference kernels, down to which steps are in float and which in double.
#include "compiler/import/tflite/Arithmetic.h"

#include "compiler/import/decompose/Activations.h"

namespace tenon::tflite {
namespace {

using enum Function;
using enum ElementType;

/// The bounds of an activation that is a clamp.
std::pair<float, float> getBounds(GraphBuilder &graph, Activation activation) {
  switch (activation) {
  case Activation::RELU:
    return {0, INFINITY};
  case Activation::RELU6:
    return {0, 6};
  case Activation::RELU_N1_TO_1:
    return {-1, 1};
  case Activation::NONE:
    break;
  default:
    graph.fail("the fused activation {0} ({1}) is not supported here", int(activation),
               stored::EnumNameActivationFunctionType(activation));
  }
  return {-INFINITY, INFINITY};
}

/// One parameter, or one for each index of an axis of `x`, shaped to broadcast.
template <typename T>
Value place(GraphBuilder &graph, ArrayRef<T> values, ElementType type, Value x, int64_t axis) {
  if (llvm::all_equal(values))
    return graph.scalar(type, double(values[0]));
  HostTensor tensor(type, std::ssize(values));
  for (auto [position, value] : llvm::enumerate(values))
    tensor.set(int64_t(position), double(value));
  // Converters have given the bias of a depthwise convolution the axis of its filter.
  axis = rankOf(x) == 1 ? 0 : axis;
  graph.unify(graph.extent(x, axis), std::ssize(values),
              "a tensor has {0} channels on axis " + Twine(axis) + " but {1} scales");
  return alongAxis(graph, graph.constant(tensor), axis, rankOf(x));
}

Value placeScales(GraphBuilder &graph, const Quantization &quantization, Value x) {
  return place<float>(graph, quantization.scales, F32, x, quantization.axis);
}

Value placeZeroPoints(GraphBuilder &graph, const Quantization &quantization, Value x) {
  if (llvm::all_of(quantization.zeroPoints, [](int64_t point) { return point == 0; }))
    return nullptr;
  return place<int64_t>(graph, quantization.zeroPoints, I32, x, quantization.axis);
}

} // namespace

Value activate(GraphBuilder &graph, Value x, Activation activation) {
  if (activation == Activation::TANH)
    return graph.map(Tanh, {x});
  auto [low, high] = getBounds(graph, activation);
  return std::isinf(low) ? x : std::isinf(high) ? relu(graph, x) : clamp(graph, x, low, high);
}

Window makeWindow(GraphBuilder &graph, ShapeRef extents, stored::Padding padding, Axes sizes,
                  Axes strides, Axes dilations) {
  Window window{llvm::to_vector(sizes), llvm::to_vector(strides), llvm::to_vector(dilations),
                Shape(extents.size(), 0), Shape(extents.size(), 0)};
  if (window.check(graph, std::ssize(extents)) && padding == stored::Padding::SAME)
    window.padToSame(extents, /*favourLow=*/false);
  return window;
}

Value convolveTransposedTo(GraphBuilder &graph, Value x, Value filter, Window window,
                           ShapeRef target) {
  if (graph.hasFailed())
    return x;
  for (auto [axis, have, want] : llvm::enumerate(spatialShapeOf(x), target))
    window.high[axis] =
        (have - 1) * window.strides[axis] + window.getSpan(int64_t(axis)) - window.low[axis] - want;
  return convolveTransposed(graph, x, filter, window, 1);
}

Value toReal(GraphBuilder &graph, Value q, const Quantization &quantization) {
  Value scales = placeScales(graph, quantization, q);
  if (getByteSize(elementTypeOf(q)) > 2)
    return graph.mul(graph.convert(q, F32), scales);
  return dequantize(graph, q, scales, placeZeroPoints(graph, quantization, q));
}

Value fromReal(GraphBuilder &graph, Value x, const TensorFormat &format) {
  Value scaled = graph.div(graph.convert(x, F32), placeScales(graph, format.quantization, x));
  return quantize(graph, scaled, placeZeroPoints(graph, format.quantization, x), format.type,
                  Ties::AwayFromZero);
}

Value centered(GraphBuilder &graph, Invocation &node, size_t index) {
  Value q = node.input(index);
  return removeZeroPoint(graph, q, placeZeroPoints(graph, node.getQuantization(index), q));
}

QuantizedRange getOutputRange(Invocation &node, float low, float high) {
  ElementType type = node.getOutputType();
  auto [scale, zeroPoint] = node.getOutputAffine();
  unsigned bits = 8 * std::min(getByteSize(type), 4U);
  auto lowest = double(isSigned(type) ? llvm::minIntN(bits) : 0);
  double highest = lowest + double(llvm::maxUIntN(bits));
  auto toInteger = [&](float bound) {
    return int64_t(std::clamp(double(zeroPoint) + std::round(bound / scale), lowest, highest));
  };
  return {type, zeroPoint, toInteger(low), toInteger(high)};
}

QuantizedRange getOutputRange(GraphBuilder &graph, Invocation &node, Activation activation) {
  auto [low, high] = getBounds(graph, activation);
  return getOutputRange(node, low, high);
}

DynamicQuantization::DynamicQuantization(GraphBuilder &graph, Value x, int64_t firstAxis,
                                         bool isAsymmetric) {
  SmallVector<int64_t> axes = axisRange(graph.normalizeAxis(firstAxis, rankOf(x)), rankOf(x));
  // A slice of zeros has no range, and any scale will do for it.
  auto orOne = [&](Value range) { return graph.select(graph.map(Eq, {range, 0}), 1, range); };
  if (!isAsymmetric) {
    Value range = orOne(graph.reduce(Max, graph.map(Abs, {x}), axes));
    scale = graph.div(range, 127);
    integers =
        quantize(graph, graph.mul(x, graph.div(127, range)), nullptr, I8, Ties::AwayFromZero);
    return;
  }
  auto getBound = [&](Function extreme) {
    return graph.convert(graph.map(extreme, {graph.reduce(extreme, x, axes), 0}), F64);
  };
  Value low = getBound(Min), step = graph.div(orOne(graph.sub(getBound(Max), low)), 255);
  zeroPoint =
      quantize(graph, graph.sub(-128, graph.div(low, step)), nullptr, I8, Ties::AwayFromZero);
  scale = graph.convert(step, F32);
  Value shifted = graph.add(graph.mul(x, graph.div(1, scale)), zeroPoint);
  integers = quantize(graph, shifted, nullptr, I8, Ties::AwayFromZero);
}

Value realBias(GraphBuilder &graph, Invocation &node, size_t index) {
  Value bias = node.input(index, 1);
  const Quantization &quantization = node.getQuantization(index);
  return quantization ? toReal(graph, bias, quantization) : bias;
}

} // namespace tenon::tflite
