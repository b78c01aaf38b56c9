// One step of an optimizer, for models that hold their own training.
#include "compiler/import/onnx/Operators.h"

namespace tenon::onnx {
namespace {

using enum Function;

/// What an optimizer knows of one tensor.
struct Step {
  Value rate, count; ///< scalars of the tensor's type
  Value tensor;
  Value gradient; ///< with that of the regularization
  SmallVector<Value, 2> moments;
};

/// The inputs are the rate, the count of steps, all the tensors, all their gradients, and so on for
/// each kind of moment. `update` gives a tensor's next value and moments.
Results optimize(GraphBuilder &graph, Node &node, size_t momentCount,
                 llvm::function_ref<SmallVector<Value>(const Step &)> update) {
  size_t kinds = 2 + momentCount, count = (node.getInputCount() - 2) / kinds;
  if (2 + count * kinds != node.getInputCount())
    return graph.fail("after the rate and the count, it needs {0} inputs for each tensor", kinds);
  double decay = node.getFloat("norm_coefficient", 0);
  Results results(count * (1 + momentCount));
  for (size_t position : llvm::seq(count)) {
    auto get = [&](size_t kind) { return node.input(2 + kind * count + position); };
    auto getScalar = [&](size_t index) {
      return graph.convert(node.scalarInput(index), elementTypeOf(get(0)));
    };
    Step step{getScalar(0), getScalar(1), get(0), graph.add(graph.mul(get(0), decay), get(1))};
    for (size_t kind : llvm::seq<size_t>(2, kinds))
      step.moments.push_back(get(kind));
    for (auto [kind, next] : llvm::enumerate(update(step)))
      results[kind * count + position] = next;
  }
  return results;
}

Results importAdagrad(GraphBuilder &graph, Node &node) {
  double slowing = node.getFloat("decay_factor", 0), epsilon = node.getFloat("epsilon", 1e-6F);
  return optimize(graph, node, 1, [&](const Step &step) -> SmallVector<Value> {
    Value rate = graph.div(step.rate, graph.add(graph.mul(step.count, slowing), 1));
    Value squares = graph.add(step.moments[0], graph.mul(step.gradient, step.gradient));
    Value change =
        graph.div(graph.mul(rate, step.gradient), graph.add(graph.map(Sqrt, {squares}), epsilon));
    return {graph.sub(step.tensor, change), squares};
  });
}

Results importAdam(GraphBuilder &graph, Node &node) {
  double alpha = node.getFloat("alpha", 0.9F), beta = node.getFloat("beta", 0.999F);
  double epsilon = node.getFloat("epsilon", 1e-6F),
         kept = 1 - node.getFloat("norm_coefficient_post", 0);
  return optimize(graph, node, 2, [&](const Step &step) -> SmallVector<Value> {
    auto average = [&](Value before, Value now, double weight) {
      return graph.add(graph.mul(before, weight), graph.mul(now, 1 - weight));
    };
    // How much of an average is not the zero that it started from.
    auto getShare = [&](double weight) {
      return graph.sub(1, graph.map(Pow, {weight, step.count}));
    };
    Value mean = average(step.moments[0], step.gradient, alpha);
    Value squares = average(step.moments[1], graph.mul(step.gradient, step.gradient), beta);
    Value correction = graph.div(graph.map(Sqrt, {getShare(beta)}), getShare(alpha));
    Value rate = graph.mul(step.rate, graph.select(graph.map(Gt, {step.count, 0}), correction, 1));
    Value change = graph.mul(rate, graph.div(mean, graph.add(graph.map(Sqrt, {squares}), epsilon)));
    return {graph.mul(graph.sub(step.tensor, change), kept), mean, squares};
  });
}

Results importMomentum(GraphBuilder &graph, Node &node) {
  double alpha = node.getFloat("alpha"), beta = node.getFloat("beta");
  bool looksAhead = node.getChoice("mode", {"standard", "nesterov"}) == "nesterov";
  return optimize(graph, node, 1, [&](const Step &step) -> SmallVector<Value> {
    Value push =
        graph.select(graph.map(Gt, {step.count, 0}), graph.mul(step.gradient, beta), step.gradient);
    Value velocity = graph.add(graph.mul(step.moments[0], alpha), push);
    Value direction = looksAhead ? graph.add(step.gradient, graph.mul(velocity, alpha)) : velocity;
    return {graph.sub(step.tensor, graph.mul(step.rate, direction)), velocity};
  });
}

// clang-format off
const Operator operators[] = {
    {"Adagrad",  1, atLeast(5), importAdagrad},
    {"Adam",     1, atLeast(6), importAdam},
    {"Momentum", 1, atLeast(5), importMomentum},
};
// clang-format on

} // namespace

const Family optimizerFamily{"Optimizers", operators};

} // namespace tenon::onnx
