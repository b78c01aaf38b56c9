// The losses of classification.
#include "compiler/import/onnx/Operators.h"

namespace tenon::onnx {
namespace {

using enum Function;

/// Input 1 has the labels and input 2 the weights of the classes.
Value computeLoss(GraphBuilder &graph, Node &node, Value logProbabilities) {
  ElementType type = elementTypeOf(logProbabilities);
  Value labels = node.input(1), isIgnored;
  if (node.hasAttribute("ignore_index")) {
    isIgnored = graph.map(Eq, {labels, graph.dim(node.getInt("ignore_index"))});
    labels = graph.select(isIgnored, 0, labels);
  }
  auto dropIgnored = [&](Value x) { return isIgnored ? graph.select(isIgnored, 0, x) : x; };
  Value losses =
      graph.squeeze(takeAlong(graph, logProbabilities, graph.unsqueeze(labels, 1), 1), 1);
  losses = graph.map(Neg, {widen(graph, losses)});
  Value weights = graph.splat(elementTypeOf(losses), shapeOf(labels), 1);
  if (node.hasInput(2)) {
    weights = widen(graph, graph.take(node.input(2, 1), labels, 0));
    losses = graph.mul(losses, weights);
  }
  losses = dropIgnored(losses);

  StringRef reduction = node.getChoice("reduction", {"mean", "sum", "none"});
  if (reduction != "none")
    losses = reduceAll(graph, Add, losses);
  if (reduction == "mean")
    losses = graph.div(losses, reduceAll(graph, Add, dropIgnored(weights)));
  return graph.convert(losses, type);
}

Results importLikelihoodLoss(GraphBuilder &graph, Node &node) {
  return computeLoss(graph, node, node.input(0));
}

Results importCrossEntropyLoss(GraphBuilder &graph, Node &node) {
  Value logProbabilities = graph.softmax(node.input(0), 1, /*log=*/true);
  return {computeLoss(graph, node, logProbabilities), logProbabilities};
}

// clang-format off
const Operator operators[] = {
    {"NegativeLogLikelihoodLoss", since(12), {2, 3}, importLikelihoodLoss},
    {"SoftmaxCrossEntropyLoss",   since(12), {2, 3}, importCrossEntropyLoss},
};
// clang-format on

} // namespace

const Family lossFamily{"Losses", operators};

} // namespace tenon::onnx
