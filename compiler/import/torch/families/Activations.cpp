// Activation functions and the softmax family.
#include "compiler/import/decompose/Activations.h"

#include "compiler/import/decompose/Distributions.h"
#include "compiler/import/torch/families/Shared.h"

namespace tenon::torch {
namespace {

template <Value (*activation)(GraphBuilder &, Value)>
Results importPlain(GraphBuilder &graph, Node &node) {
  return activation(graph, node.self());
}

Results importHardTanh(GraphBuilder &graph, Node &node) {
  bool isRelu6 = node.getName() == "relu6";
  Value low = node.tensorAs("min_val", node.getResultType(), isRelu6 ? 0 : -1);
  return clamp(graph, node.self(), low,
               node.tensorAs("max_val", node.getResultType(), isRelu6 ? 6 : 1));
}

Results importHardSigmoid(GraphBuilder &graph, Node &node) {
  return hardSigmoid(graph, node.operand("self"), 1.0 / 6, 0.5);
}

Results importHardSwish(GraphBuilder &graph, Node &node) {
  return hardSwish(graph, node.operand("self"));
}

Results importLeakyRelu(GraphBuilder &graph, Node &node) {
  return leakyRelu(graph, node.operand("self"), node.getFloat("negative_slope", 0.01));
}

Results importPrelu(GraphBuilder &graph, Node &node) {
  Value x = node.self(), slope = node.tensor("weight");
  if (node.getName() == "prelu")
    slope = rankOf(x) > 1 ? alongAxis(graph, slope, 1, rankOf(x)) : graph.reshape(slope, {});
  return leakyRelu(graph, x, slope);
}

Results importRandomRelu(GraphBuilder &graph, Node &node) {
  Array x = getOperand(graph, node);
  double low = node.getFloat("lower", 1.0 / 8), high = node.getFloat("upper", 1.0 / 3);
  Value noise = node.optionalTensor("noise");
  if (!node.getFlag("training"))
    return {leakyRelu(graph, *x, (low + high) / 2), noise};
  Value slopes = drawUniform(graph, node.makeKey(), x.getType(), shapeOf(*x), low, high);
  Array factors = where(x <= 0, {graph, slopes}, 1);
  if (node.getName() == "rrelu_with_noise")
    node.update("noise", *factors);
  return {*(x * factors), *factors};
}

Results importElu(GraphBuilder &graph, Node &node) {
  Array x = getOperand(graph, node);
  if (double inner = node.getFloat("input_scale", 1); inner != 1) {
    Array curve = of(Expm1, where(x <= 0, x, 0) * inner) * node.getFloat("alpha", 1);
    return *scaleBy(node, "scale", where(x <= 0, curve, x));
  }
  return *scaleBy(node, "scale", {graph, elu(graph, *x, node.getFloat("alpha", 1))});
}

Results importCelu(GraphBuilder &graph, Node &node) {
  return celu(graph, node.operand("self"), node.getFloat("alpha", 1));
}

Results importSelu(GraphBuilder &graph, Node &node) {
  return selu(graph, node.operand("self"), 1.6732632423543772, 1.0507009873554805);
}

Results importGelu(GraphBuilder &graph, Node &node) {
  return gelu(graph, node.operand("self"),
              node.getChoice("approximate", {"none", "tanh"}) == "tanh");
}

Results importSoftplus(GraphBuilder &graph, Node &node) {
  Array x = getOperand(graph, node), scaled = scaleBy(node, "beta", x);
  Array curve(graph, softplus(graph, *scaled));
  if (node.has("beta"))
    curve = curve / getOperand(graph, node, "beta");
  // From the default on, the curve is the line as far as f32 can tell.
  double threshold = node.getFloat("threshold", 20);
  return *(threshold >= 20 && x.getType() == F32 ? curve : where(scaled > threshold, x, curve));
}

/// The second result is a buffer, of which the CPU's backward operator makes use.
Results importLogSigmoid(GraphBuilder &graph, Node &node) {
  Array x = getOperand(graph, node);
  Value result = *-Array(graph, softplus(graph, *-x));
  return {result, node.isResultUsed(1) ? *of(Exp, -of(Abs, x)) : Value()};
}

Results importThreshold(GraphBuilder &graph, Node &node) {
  Array x = getOperand(graph, node), isCut = x <= getOperand(graph, node, "threshold");
  return *where(isCut, getOperand(graph, node, "value"), x);
}

template <bool IsSoft>
Results importShrink(GraphBuilder &graph, Node &node) {
  Array x(graph, node.self()), limit(graph, node.tensorAs("lambd", x.getType(), 0.5));
  return *where(of(Abs, x) <= limit, 0, IsSoft ? x - of(Sign, x) * limit : x);
}

Results importGlu(GraphBuilder &graph, Node &node) {
  Value x = node.self();
  int64_t axis = node.getAxis("dim", rankOf(x), -1);
  Expr half = floorDiv(graph.extent(x, axis), 2);
  SmallVector<Value> halves = graph.split(x, axis, {half, half});
  return graph.mul(halves[0], graph.map(Sigmoid, {halves[1]}));
}

template <bool IsLog>
Results importSoftmax(GraphBuilder &graph, Node &node) {
  node.ignore({"half_to_float"});
  Array x(graph, atLeastVector(graph, node.tensorAs("self", node.getResultType())));
  int64_t axis = node.getAxis("dim", rankOf(*x));
  if (node.getName() != "_safe_softmax")
    return restoreRank(graph, node, graph.softmax(*x, axis, IsLog));
  // A row that is masked throughout gives zeros, and so must its gradient be.
  Array isMasked = reduce(Max, x, axis) == -INFINITY;
  Array shares(graph, graph.softmax(*withGradientOf(x, where(isMasked, 0, x)), axis));
  return restoreRank(graph, node, *where(isMasked, 0, shares));
}

// clang-format off
const Operator operators[] = {
    {"relu",                                        importPlain<relu>},
    {"hardtanh relu6",                              importHardTanh},
    {"hardsigmoid",                                 importHardSigmoid},
    {"hardswish",                                   importHardSwish},
    {"leaky_relu",                                  importLeakyRelu},
    {"prelu _prelu_kernel",                         importPrelu},
    {"rrelu rrelu_with_noise rrelu_with_noise_functional", importRandomRelu},
    {"elu",                                         importElu},
    {"celu",                                        importCelu},
    {"selu",                                        importSelu},
    {"gelu",                                        importGelu},
    {"silu",                                        importUnary<[](Array x) { return x * logistic(x); }>},
    {"mish",                                        importPlain<mish>},
    {"softplus",                                    importSoftplus},
    {"log_sigmoid log_sigmoid_forward",             importLogSigmoid},
    {"threshold",                                   importThreshold},
    {"hardshrink",                                  importShrink<false>},
    {"softshrink",                                  importShrink<true>},
    {"glu",                                         importGlu},
    {"softmax _softmax _safe_softmax special_softmax", importSoftmax<false>},
    {"log_softmax _log_softmax special_log_softmax", importSoftmax<true>},
};
// clang-format on

} // namespace

const Family activationFamily{"Activations", operators};

} // namespace tenon::torch
