// The formulas of the activation functions.
#include "compiler/import/decompose/Activations.h"

#include <numbers>

namespace tenon {

using enum Function;

Value relu(GraphBuilder &graph, Value x) { return graph.bound(Max, x, 0); }

Value clamp(GraphBuilder &graph, Value x, GraphBuilder::Operand low, GraphBuilder::Operand high) {
  return graph.bound(Min, graph.bound(Max, x, low), high);
}

// At zero both sides agree, and PyTorch takes the gradient of the left one.
Value leakyRelu(GraphBuilder &graph, Value x, GraphBuilder::Operand slope) {
  Value isLeft = graph.map(Le, {x, 0});
  return graph.select(isLeft, graph.mul(x, slope), x);
}

Value elu(GraphBuilder &graph, Value x, double alpha) {
  Value isLeft = graph.map(Le, {x, 0});
  // Where the exponential overflows unseen, its slope would still make the gradient NaN.
  Value curve = graph.map(Expm1, {graph.select(isLeft, x, 0)});
  return graph.select(isLeft, graph.mul(curve, alpha), x);
}

Value celu(GraphBuilder &graph, Value x, double alpha) {
  Value isLeft = graph.map(Lt, {x, 0}), left = graph.select(isLeft, x, 0);
  return graph.select(isLeft, graph.mul(graph.map(Expm1, {graph.div(left, alpha)}), alpha), x);
}

Value hardSigmoid(GraphBuilder &graph, Value x, double slope, double offset) {
  return clamp(graph, graph.add(graph.mul(x, slope), offset), 0, 1);
}

Value hardSwish(GraphBuilder &graph, Value x) {
  return graph.mul(x, hardSigmoid(graph, x, 1.0 / 6, 0.5));
}

Value selu(GraphBuilder &graph, Value x, double alpha, double gamma) {
  return graph.mul(elu(graph, x, alpha), gamma);
}

Value swish(GraphBuilder &graph, Value x, double alpha) {
  return graph.mul(x, graph.map(Sigmoid, {graph.mul(x, alpha)}));
}

Value scaledTanh(GraphBuilder &graph, Value x, double outer, double inner) {
  return graph.mul(graph.map(Tanh, {graph.mul(x, inner)}), outer);
}

Value scaledSoftplus(GraphBuilder &graph, Value x, double outer, double inner) {
  return graph.mul(softplus(graph, graph.mul(x, inner)), outer);
}

Value softplus(GraphBuilder &graph, Value x) {
  // log(1 + exp(x)) as it stands would overflow for a large x.
  Value decay = graph.map(Exp, {graph.map(Neg, {graph.map(Abs, {x})})});
  Value correction = graph.map(Log1p, {decay});
  // The two kinks at 0 cancel only if the maximum halves its gradient there.
  return graph.add(graph.map(Max, {x, 0}), correction);
}

Value mish(GraphBuilder &graph, Value x) {
  return graph.mul(x, graph.map(Tanh, {softplus(graph, x)}));
}

Value softsign(GraphBuilder &graph, Value x) {
  return graph.div(x, graph.add(graph.map(Abs, {x}), 1));
}

Value gelu(GraphBuilder &graph, Value x, bool approximateWithTanh) {
  if (approximateWithTanh) {
    // (1 + tanh(y)) / 2 is sigmoid(2y), which takes fewer steps and does not cancel below zero.
    double scale = 2 * std::sqrt(2 / std::numbers::pi);
    Value factor = graph.add(graph.mul(graph.mul(x, x), 0.044715 * scale), scale);
    return graph.mul(x, graph.map(Sigmoid, {graph.mul(x, factor)}));
  }
  Value curve = graph.map(Erf, {graph.mul(x, 1 / std::numbers::sqrt2)});
  return graph.mul(x, graph.add(graph.mul(curve, 0.5), 0.5));
}

} // namespace tenon
