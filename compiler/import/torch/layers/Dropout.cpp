// Dropout of elements and of channels.
#include "compiler/import/decompose/Distributions.h"
#include "compiler/import/torch/layers/Layers.h"

namespace tenon::torch {
namespace {

using enum Function;

Value drawKept(GraphBuilder &graph, Node &node, ShapeRef shape, double probability) {
  if (!(probability >= 0 && probability <= 1))
    return graph.fail("the probability {0} is not between 0 and 1", probability);
  return drawBernoulli(graph, node.makeKey(),
                       graph.splat(ElementType::F32, shape, 1 - probability));
}

Value scaleKept(GraphBuilder &graph, Value x, Value isKept, double probability) {
  Value wide = widen(graph, x);
  Value scale = graph.scalar(elementTypeOf(wide), probability < 1 ? 1 / (1 - probability) : 0);
  return graph.convert(graph.mul(wide, graph.select(isKept, scale, 0)), elementTypeOf(x));
}

Results importDropout(GraphBuilder &graph, Node &node) {
  Value x = node.self();
  double probability = node.getFloat("p");
  if (!node.getFlag("train", true) || probability == 0)
    return {x, graph.splat(ElementType::Bool, shapeOf(x), 1)};
  node.markAsCopy();
  Shape shape(shapeOf(x));
  if (node.getName().starts_with("feature") && shape.size() > 2)
    std::fill(shape.begin() + 2, shape.end(), 1);
  Value isKept = drawKept(graph, node, shape, probability);
  if (!node.getName().contains("alpha") || probability == 1)
    return {scaleKept(graph, x, isKept, probability), isKept};
  // What is dropped becomes SELU's lowest value, and the whole keeps its mean and variance.
  constexpr double lowest = -1.7580993408473766;
  double scale = 1 / std::sqrt((lowest * lowest * probability + 1) * (1 - probability));
  return graph.mul(graph.sub(graph.select(isKept, widen(graph, x), lowest), lowest * probability),
                   scale);
}

Results importDropoutBackward(GraphBuilder &graph, Node &node) {
  return graph.mul(widen(graph, node.self()),
                   graph.select(node.tensor("mask"), node.operand("scale"), 0));
}

// clang-format off
const Operator operators[] = {
    {"dropout feature_dropout alpha_dropout feature_alpha_dropout", importDropout, Aliasing::IfPossible},
    {"native_dropout",          importDropout},
    {"native_dropout_backward", importDropoutBackward},
};
// clang-format on

} // namespace

Value applyDropout(GraphBuilder &graph, Node &node, Value x, double probability) {
  return scaleKept(graph, x, drawKept(graph, node, shapeOf(x), probability), probability);
}

const Family dropoutFamily{"Dropout", operators};

} // namespace tenon::torch
