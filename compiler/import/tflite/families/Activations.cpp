// Activation functions and normalizations.
#include "compiler/import/decompose/Activations.h"
#include "compiler/import/decompose/Statistics.h"
#include "compiler/import/tflite/Arithmetic.h"
#include "compiler/import/tflite/FixedPoint.h"
#include "compiler/import/tflite/Operators.h"

namespace tenon::tflite {
namespace {

using enum Function;

Value clampInput(GraphBuilder &graph, Invocation &node, float low, float high) {
  if (node.isQuantized(0))
    return requantize(graph, centered(graph, node, 0),
                      node.getAffine(0).scale / node.getOutputAffine().scale,
                      getOutputRange(node, low, high));
  return std::isinf(high) ? relu(graph, node.input(0)) : clamp(graph, node.input(0), low, high);
}

template <int low, int high>
Results importClamp(GraphBuilder &graph, Invocation &node) {
  return clampInput(graph, node, low, high);
}

Results importRelu(GraphBuilder &graph, Invocation &node) {
  return clampInput(graph, node, 0, INFINITY);
}

/// The input where it is not negative, and otherwise `below`, which has the scale `belowScale`.
Value rectify(GraphBuilder &graph, Invocation &node, Value x, Value below, float belowScale) {
  float outputScale = node.getOutputAffine().scale;
  Value scaled = graph.map(Select, {graph.map(Ge, {x, 0}),
                                    rescale(graph, x, node.getAffine(0).scale / outputScale),
                                    rescale(graph, below, belowScale / outputScale)});
  return saturate(graph, scaled, getOutputRange(graph, node));
}

Results importLeakyRelu(GraphBuilder &graph, Invocation &node) {
  float slope = node.options<stored::LeakyReluOptions>().alpha();
  if (!node.isQuantized(0))
    return leakyRelu(graph, node.input(0), slope);
  Value x = centered(graph, node, 0);
  return rectify(graph, node, x, x, node.getAffine(0).scale * slope);
}

Results importPrelu(GraphBuilder &graph, Invocation &node) {
  if (!node.isEightBit({0, 1})) {
    Value x = node.real(0);
    return leakyRelu(graph, x, node.real(1));
  }
  Value x = centered(graph, node, 0), below = graph.mul(x, centered(graph, node, 1));
  return rectify(graph, node, x, below, node.getAffine(0).scale * node.getAffine(1).scale);
}

Results importElu(GraphBuilder &graph, Invocation &node) { return elu(graph, node.real(0), 1); }
Results importTanh(GraphBuilder &graph, Invocation &node) {
  return graph.map(Tanh, {node.real(0)});
}
Results importLogistic(GraphBuilder &graph, Invocation &node) {
  return graph.map(Sigmoid, {node.real(0)});
}

Results importGelu(GraphBuilder &graph, Invocation &node) {
  return gelu(graph, node.real(0), node.options<stored::GeluOptions>().approximate());
}

Results importHardSwish(GraphBuilder &graph, Invocation &node) {
  if (!node.isEightBit())
    return hardSwish(graph, node.real(0));
  Value steps = hardSwishInFixedPoint(graph, centered(graph, node, 0), node.getAffine(0).scale,
                                      node.getOutputAffine().scale);
  return saturate(graph, steps, getOutputRange(graph, node));
}

Results importSoftmax(GraphBuilder &graph, Invocation &node) {
  float beta = node.options<stored::SoftmaxOptions>().beta();
  if (node.isEightBit() && beta > 0) {
    // The kernel fills the output's range, whatever scale the file gives it.
    QuantizedRange range = getOutputRange(graph, node);
    range.zeroPoint = range.lowest;
    double scale = double(beta) * node.getAffine(0).scale;
    return saturate(graph, softmaxInFixedPoint(graph, node.input(0), scale), range);
  }
  return graph.softmax(beta == 1 ? node.real(0) : graph.mul(node.real(0), beta), -1);
}

Results importLogSoftmax(GraphBuilder &graph, Invocation &node) {
  return graph.softmax(node.real(0), -1, /*log=*/true);
}

Results importL2Normalization(GraphBuilder &graph, Invocation &node) {
  constexpr double smallestNorm = 1e-6;
  Value x = node.real(0), norm = graph.map(Sqrt, {graph.reduce(Add, graph.mul(x, x), -1)});
  return activate(graph, graph.div(x, graph.bound(Max, norm, smallestNorm)),
                  node.options<stored::L2NormOptions>().fused_activation_function());
}

Results importLocalResponseNormalization(GraphBuilder &graph, Invocation &node) {
  const auto &options = node.options<stored::LocalResponseNormalizationOptions>();
  return normalizeLocally(graph, node.real(0, 4), 3, 2 * int64_t(options.radius()) + 1,
                          options.bias(), options.alpha(), options.beta());
}

// clang-format off
const Operator operators[] = {
    {"ELU",                          1, OneStep,     importElu},
    {"GELU",                         1, OneStep,     importGelu},
    {"HARD_SWISH",                   1, Exact,       importHardSwish},
    {"L2_NORMALIZATION",             1, OneStep,     importL2Normalization},
    {"LEAKY_RELU",                   1, Exact,       importLeakyRelu},
    {"LOCAL_RESPONSE_NORMALIZATION", 1, Unquantized, importLocalResponseNormalization,
     "As LiteRT's default kernel; its reference kernel has a window that is one shorter."},
    {"LOGISTIC",                     1, OneStep,     importLogistic},
    {"LOG_SOFTMAX",                  1, OneStep,     importLogSoftmax},
    {"PRELU",                        2, Exact,       importPrelu},
    {"RELU",                         1, Exact,       importRelu},
    {"RELU6",                        1, Exact,       importClamp<0, 6>},
    {"RELU_0_TO_1",                  1, Exact,       importClamp<0, 1>},
    {"RELU_N1_TO_1",                 1, Exact,       importClamp<-1, 1>},
    {"SOFTMAX",                      1, Exact,       importSoftmax},
    {"TANH",                         1, OneStep,     importTanh},
};
// clang-format on

} // namespace

const Family activationFamily{"Activations and normalizations", operators};

} // namespace tenon::tflite
