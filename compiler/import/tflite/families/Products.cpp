// Matrix products and convolutions, of floats, of quantized tensors, or of one and the other.
#include "compiler/import/decompose/Movement.h"
#include "compiler/import/tflite/Arithmetic.h"
#include "compiler/import/tflite/Operators.h"

namespace tenon::tflite {
namespace {

using enum ElementType;

/// A product's two operands and its bias, in the arithmetic that their types call for.
class Product {
public:
  /// The weights are input 1. These are the positions of the other two.
  Product(GraphBuilder &graph, Invocation &node, size_t input = 0, size_t bias = 2)
      : graph(graph), node(node), input(input), bias(bias),
        kind(node.isEightBit({input, 1})                       ? Integer
             : node.isQuantized(1) && !node.isQuantized(input) ? Hybrid
                                                               : Float) {}

  bool isInteger() const { return kind == Integer; }

  Value getInput() { return isInteger() ? centered(graph, node, input) : node.real(input); }
  Value getWeights() {
    // Early converters marked the signed weights of hybrid operators as UINT8.
    if (kind == Hybrid && elementTypeOf(node.input(1)) == U8)
      return graph.convert(graph.bitCast(node.input(1), I8), I32);
    return kind == Float ? node.real(1) : centered(graph, node, 1);
  }
  /// Takes a view of the input. A hybrid operator rounds each slice of the axes from `firstAxis` on
  /// to 8 bits.
  Value prepare(Value x, int64_t firstAxis, bool isAsymmetric) {
    if (kind != Hybrid)
      return x;
    DynamicQuantization slices(graph, x, firstAxis, isAsymmetric);
    sliceScales = slices.scale;
    return removeZeroPoint(graph, slices.integers, slices.zeroPoint);
  }
  /// Integer kernels pad with one zero point, so images that each have their own are multiplied as
  /// floats. They then promote the weights.
  Value getImages(bool isPadded, bool isAsymmetric = true) {
    Value x = prepare(getInput(), 1, isAsymmetric);
    bool needsFloats = kind == Hybrid && isPadded && isAsymmetric && graph.extent(x, 0) != 1;
    return needsFloats ? graph.convert(x, F32) : x;
  }

  Value addBias(Value sums) {
    if (!node.hasInput(bias))
      return sums;
    Value terms = node.input(bias);
    if (isInteger()) {
      terms = graph.convert(node.indexInput(bias), I32);
    } else if (node.isQuantized(input) && node.isQuantized(1) &&
               tenon::isInteger(elementTypeOf(terms))) {
      // It has the scale of the sums, whatever the file says.
      ArrayRef<float> scales = getWeightScales(sums);
      terms = graph.mul(graph.mul(graph.convert(terms, F32), node.getAffine(input).scale),
                        graph.constant(HostTensor::from(F32, std::ssize(scales), scales)));
    } else {
      terms = realBias(graph, node, bias);
    }
    return graph.add(sums, graph.reshape(terms, {graph.extent(sums, -1)}));
  }

  /// From the scale of the sums to that of the output, for each channel or for all. A batched
  /// product multiplies two of these in float.
  SmallVector<double> getScales(Value sums, bool multipliesInFloat) {
    float from = node.getAffine(input).scale, to = node.getOutputAffine().scale;
    return llvm::map_to_vector(getWeightScales(sums), [&](float weight) {
      return (multipliesInFloat ? double(from * weight) : double(from) * weight) / to;
    });
  }

  Value finish(Value sums, Activation activation, bool multipliesInFloat = false) {
    if (kind == Hybrid) {
      ArrayRef<float> scales = getWeightScales(sums);
      sums = graph.mul(graph.convert(sums, F32), sliceScales);
      sums = graph.mul(sums, graph.constant(HostTensor::from(F32, std::ssize(scales), scales)));
    }
    sums = addBias(sums);
    if (!isInteger())
      return activate(graph, sums, activation);
    return requantize(graph, sums, getScales(sums, multipliesInFloat),
                      getOutputRange(graph, node, activation));
  }

private:
  enum Kind : uint8_t { Float, Integer, Hybrid };

  ArrayRef<float> getWeightScales(Value sums) {
    ArrayRef<float> scales = node.getQuantization(1).scales;
    if (scales.size() > 1)
      graph.unify(graph.extent(sums, -1), std::ssize(scales), "it has {0} channels but {1} scales");
    return scales;
  }

  GraphBuilder &graph;
  Invocation &node;
  size_t input, bias;
  Kind kind;
  Value sliceScales; ///< of a hybrid operator's input
};

Results importFullyConnected(GraphBuilder &graph, Invocation &node) {
  const auto &options = node.options<stored::FullyConnectedOptions>();
  if (options.weights_format() != 0)
    return graph.fail("shuffled weights are not supported; convert the model without shuffling");
  Product product(graph, node);
  Value x = product.getInput();
  Expr depth = graph.extent(node.input(1, 2), 1);
  if (!options.keep_num_dims())
    x = reshapeInferring(graph, x, {-1, depth});
  x = product.prepare(x, -1, options.asymmetric_quantize_inputs());
  Value sums = graph.matmul(x, graph.transpose(product.getWeights(), {1, 0}));
  Activation activation = options.fused_activation_function();
  if (!product.isInteger())
    return product.finish(sums, activation);

  // Alone among the products, this kernel scales its sums in double.
  sums = product.addBias(sums);
  SmallVector<double> scales = product.getScales(sums, /*multipliesInFloat=*/false);
  Value factors = graph.constant(HostTensor::from<double>(F64, std::ssize(scales), scales));
  QuantizedRange range = getOutputRange(graph, node, activation);
  Value rounded = quantize(graph, graph.mul(sums, factors), nullptr, I16, Ties::AwayFromZero);
  return saturate(graph, graph.convert(rounded, I32), range);
}

Results importBatchMatMul(GraphBuilder &graph, Invocation &node) {
  const auto &options = node.options<stored::BatchMatMulOptions>();
  auto orient = [&](Value x, bool isTransposed) {
    return isTransposed ? graph.moveAxis(x, -1, -2) : x;
  };
  Product product(graph, node);
  if (node.isQuantized(0) && node.getOutputType() == I32) {
    Value x = orient(centered(graph, node, 0), options.adj_x());
    return graph.matmul(x, orient(centered(graph, node, 1), options.adj_y()));
  }
  Value x = product.prepare(orient(product.getInput(), options.adj_x()), -1,
                            options.asymmetric_quantize_inputs());
  Value sums = graph.matmul(x, orient(product.getWeights(), options.adj_y()));
  return product.finish(sums, Activation::NONE, /*multipliesInFloat=*/true);
}

/// The extents of a filter's window, which are `count` axes from `first` on.
SmallVector<int64_t> getWindowSizes(GraphBuilder &graph, Value filter, int64_t first,
                                    int64_t count) {
  if (auto sizes = getStaticShape(shapeOf(filter)))
    return llvm::to_vector(ArrayRef(*sizes).slice(first, count));
  graph.fail("the filter {0} must have a static shape", typeOf(filter).str());
  return SmallVector<int64_t>(count, 1);
}

/// The high side never has less than the low side.
bool hasPadding(const Window &window) { return window.high != Shape(window.getRank(), 0); }

template <typename Options>
Window readWindow(GraphBuilder &graph, Invocation &node, const Options &options) {
  ShapeRef extents = spatialShapeOf(node.input(0, 4));
  return makeWindow(graph, extents, options.padding(),
                    getWindowSizes(graph, node.input(1, 4), 1, 2),
                    {options.stride_h(), options.stride_w()},
                    {options.dilation_h_factor(), options.dilation_w_factor()});
}

/// The filter is [F, height, width, C / groups].
Results importConv2D(GraphBuilder &graph, Invocation &node) {
  const auto &options = node.options<stored::Conv2DOptions>();
  Window window = readWindow(graph, node, options);
  if (graph.hasFailed())
    return node.input(0);
  Expr channels = graph.extent(node.input(0), 3), perGroup = graph.extent(node.input(1), 3);
  int64_t groups = provablyLess(perGroup, channels) && perGroup != 0
                       ? floorDiv(channels, perGroup).getConstant().value_or(1)
                       : 1;
  Product product(graph, node);
  Value x = product.getImages(hasPadding(window),
                              !llvm::all_equal(node.getQuantization(1).scales) || groups > 1);
  Value sums = convolve(graph, x, graph.moveAxis(product.getWeights(), 0, 3), window, groups);
  return product.finish(sums, options.fused_activation_function());
}

/// The filter is [1, height, width, C * multiplier].
Results importDepthwiseConv2D(GraphBuilder &graph, Invocation &node) {
  const auto &options = node.options<stored::DepthwiseConv2DOptions>();
  Window window = readWindow(graph, node, options);
  if (graph.hasFailed())
    return node.input(0);
  Expr channels = graph.extent(node.input(0), 3);
  int64_t groups =
      (channels.isConstant() ? channels : graph.extent(node.input(1), 3)).getConstantTerm();
  Product product(graph, node);
  Value x = product.getImages(hasPadding(window));
  Value sums = convolve(graph, x, graph.moveAxis(product.getWeights(), 0, 2), window, groups);
  return product.finish(sums, options.fused_activation_function());
}

Window readWindow3D(GraphBuilder &graph, Invocation &node, ShapeRef extents) {
  const auto &options = node.options<stored::Conv3DOptions>();
  return makeWindow(
      graph, extents, options.padding(), getWindowSizes(graph, node.input(1, 5), 0, 3),
      {options.stride_d(), options.stride_h(), options.stride_w()},
      {options.dilation_d_factor(), options.dilation_h_factor(), options.dilation_w_factor()});
}

/// The filter is [depth, height, width, C, F].
Results importConv3D(GraphBuilder &graph, Invocation &node) {
  Window window = readWindow3D(graph, node, spatialShapeOf(node.input(0, 5)));
  if (graph.hasFailed())
    return node.input(0);
  Product product(graph, node);
  Value x = product.getImages(hasPadding(window));
  return product.finish(convolve(graph, x, product.getWeights(), window, 1),
                        node.options<stored::Conv3DOptions>().fused_activation_function());
}

/// The spatial extents that input 0 asks of a transposed convolution.
Shape getTarget(GraphBuilder &graph, Invocation &node, int64_t rank) {
  Shape shape = node.knownExprs(0, "output shape", rank);
  graph.require(shape, "the shape " + toString(shape) + " has a negative extent");
  return Shape(ShapeRef(shape).drop_front().drop_back());
}

/// `window` is that of the convolution from `target` to the input. `order` brings the filter to
/// [C, F, window...].
Value transposeConvolution(GraphBuilder &graph, Invocation &node, ShapeRef target, Window window,
                           Axes order, Activation activation) {
  Value input = node.input(2, std::ssize(target) + 2);
  if (graph.hasFailed())
    return input;
  Product product(graph, node, /*input=*/2, /*bias=*/3);
  Value x = product.getImages(/*isPadded=*/true);
  Value sums = convolveTransposedTo(graph, x, graph.transpose(product.getWeights(), order),
                                    std::move(window), target);
  return product.finish(sums, activation);
}

Results importTransposeConv(GraphBuilder &graph, Invocation &node) {
  const auto &options = node.options<stored::TransposeConvOptions>();
  Shape target = getTarget(graph, node, 4);
  Window window =
      makeWindow(graph, target, options.padding(), getWindowSizes(graph, node.input(1, 4), 1, 2),
                 {options.stride_h(), options.stride_w()}, {1, 1});
  return transposeConvolution(graph, node, target, window, {3, 0, 1, 2},
                              options.fused_activation_function());
}

Results importConv3DTranspose(GraphBuilder &graph, Invocation &node) {
  Shape target = getTarget(graph, node, 5);
  return transposeConvolution(graph, node, target, readWindow3D(graph, node, target),
                              {4, 3, 0, 1, 2},
                              node.options<stored::Conv3DOptions>().fused_activation_function());
}

// clang-format off
const Operator operators[] = {
    {"BATCH_MATMUL",      2, Exact,       importBatchMatMul},
    {"CONV_2D",           3, Exact,       importConv2D},
    {"CONV_3D",           3, Unquantized, importConv3D},
    {"CONV_3D_TRANSPOSE", 4, Unquantized, importConv3DTranspose, "Known: the output shape."},
    {"DEPTHWISE_CONV_2D", 3, Exact,       importDepthwiseConv2D},
    {"FULLY_CONNECTED",   3, Exact,       importFullyConnected, "No shuffled weights."},
    {"TRANSPOSE_CONV",    4, Exact,       importTransposeConv, "Known: the output shape."},
};
// clang-format on

} // namespace

const Family productFamily{"Matrix products and convolutions", operators};

} // namespace tenon::tflite
