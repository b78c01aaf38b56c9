// A mixture of experts: each token goes through the few perceptrons that score best for it.
#include "compiler/import/decompose/Activations.h"
#include "compiler/import/decompose/Algorithms.h"
#include "compiler/import/decompose/Selection.h"
#include "compiler/import/onnx/microsoft/Families.h"

namespace tenon::onnx::microsoft {
namespace {

using enum Function;

/// Tokens are columns here, so that a product reads an expert's weights where they lie.
struct Mixture {
  /// `getPart` gives the experts' share of weights or biases, and `multiply` applies the former.
  Value transform(Value x, llvm::function_ref<Value(Value)> getPart,
                  llvm::function_ref<Value(Value weights, Value x)> multiply) const;
  Value activate(Value x) const;
  Value runByExpert(Value tokens, Value choices, Value shares) const;
  Value runByToken(Value tokens, Value choices, Value shares) const;

  GraphBuilder &graph;
  StringRef activation;
  double alpha, beta, limit;
  /// Of the two layers: [experts, outputs, inputs], and [experts, outputs, 1] or null.
  std::array<Value, 2> weights, biases;
};

Value Mixture::activate(Value x) const {
  if (activation == "relu")
    return relu(graph, x);
  if (activation == "gelu")
    return gelu(graph, x, /*approximateWithTanh=*/true);
  if (activation != "swiglu")
    return activation == "silu" ? swish(graph, x) : x;
  Expr half = floorDiv(graph.extent(x, -2), 2);
  Value gate = swish(graph, graph.bound(Min, graph.sliceAxis(x, -2, 0, half, 2), limit), alpha);
  Value linear = clamp(graph, graph.sliceAxis(x, -2, 1, half, 2), -limit, limit);
  return graph.mul(gate, graph.add(linear, beta));
}

Value Mixture::transform(Value x, llvm::function_ref<Value(Value)> getPart,
                         llvm::function_ref<Value(Value, Value)> multiply) const {
  auto apply = [&](size_t layer, Value input) {
    Value y = multiply(widen(graph, getPart(weights[layer])), input);
    return biases[layer] ? graph.add(y, getPart(biases[layer])) : y;
  };
  return apply(1, activate(apply(0, x)));
}

/// Each expert takes all its tokens in one product, whose size depends on data.
Value Mixture::runByExpert(Value tokens, Value choices, Value shares) const {
  auto addExpert = [&](const Expr &expert, ValueRange sums) -> SmallVector<Value> {
    Value isChosen = graph.map(Eq, {choices, graph.dim(expert)});
    Value rows = findTrue(graph, graph.reduce(Max, isChosen, 1), "routed");
    Value y = transform(
        graph.transpose(graph.take(tokens, rows, 0), {1, 0}),
        [&](Value all) { return pick(graph, all, 0, expert); },
        [&](Value matrix, Value x) { return graph.matmul(matrix, x); });
    Value share = graph.reduce(Add, graph.select(isChosen, shares, 0), 1);
    y = graph.mul(graph.transpose(y, {1, 0}), graph.take(share, rows, 0));
    return {graph.scatter(Add, sums[0], y, graph.unsqueeze(rows, 1), shareAllAxesBut(0, 2))};
  };
  Value zeros = graph.splat(elementTypeOf(tokens), shapeOf(tokens), 0);
  SmallVector<Value> sums = graph.loop(graph.extent(weights[0], 0), zeros, addExpert);
  return graph.hasFailed() ? tokens : sums[0];
}

/// Each token reads the weights of its experts for itself, which needs no sizes.
Value Mixture::runByToken(Value tokens, Value choices, Value shares) const {
  Value y = transform(
      graph.unsqueeze(tokens, {1, 3}), [&](Value all) { return graph.take(all, choices, 0); },
      [&](Value matrices, Value x) {
        return graph.reduce(Add, graph.mul(matrices, graph.moveAxis(x, 2, 3)), 3);
      });
  return graph.reduce(Add, graph.mul(y, graph.unsqueeze(shares, {2, 3})), 1);
}

Results importMixture(GraphBuilder &graph, Node &node) {
  refuseGpuInputs(graph, node, {6, 7});
  refuseGpuAttributes(graph, node, {"swiglu_limit_after_activation"});
  node.ignore({"use_sparse_mixer"});
  Mixture mixture{graph,
                  node.getChoice("activation_type", {"relu", "gelu", "silu", "swiglu", "identity"}),
                  node.getFloat("activation_alpha", 1), node.getFloat("activation_beta", 0),
                  node.getFloat("swiglu_limit", INFINITY)};
  bool isGated = mixture.activation == "swiglu";
  if (node.getInt("swiglu_fusion", 0) != 1 && isGated)
    graph.fail("swiglu needs a swiglu_fusion of 1; export the model for a CPU");

  Value x = node.input(0), tokens = widen(graph, mergeAxes(graph, x, 0, rankOf(x) - 1));
  Expr experts = graph.extent(node.input(2, 3), 0), width = graph.extent(tokens, 1);
  if (graph.hasFailed() || width == 0 || experts == 0)
    return graph.fail("there are no experts, or the tokens are empty");
  // Older files state the last two extents of the weights the other way round.
  Expr inner = floorDiv(elementCountOf(node.input(4, 3)), experts * width);
  std::array<Shape, 2> shapes{Shape{experts, isGated ? 2 * inner : inner, width},
                              Shape{experts, width, inner}};
  for (auto [layer, shape] : llvm::enumerate(shapes)) {
    mixture.weights[layer] = graph.reshape(node.input(2 + 2 * layer), shape);
    if (node.hasInput(3 + 2 * layer))
      mixture.biases[layer] = graph.reshape(node.input(3 + 2 * layer), {experts, shape[1], 1});
  }

  Expr count = graph.extent(tokens, 0);
  Value scores = graph.conform(widen(graph, node.input(1)),
                               typeOf(tokens).withShape({count, experts}), "router_probs");
  scores = graph.softmax(scores, 1);
  // Of experts that score alike, the later is chosen.
  Value choices =
      findTop(graph, reverse(graph, scores, 1), 1, node.getInt("k", 1), /*largest=*/true);
  choices = graph.sub(graph.dim(experts - 1), choices);
  Value shares = takeAlong(graph, scores, choices, 1);
  if (node.getFlag("normalize_routing_weights"))
    shares = graph.div(shares, graph.reduce(Add, shares, 1));
  if (graph.hasFailed())
    return x;
  Value y = count != 1 ? mixture.runByExpert(tokens, choices, shares)
                       : mixture.runByToken(tokens, choices, shares);
  return graph.convert(graph.reshape(y, shapeOf(x)), elementTypeOf(x));
}

/// Whether each element is one of the `count` largest along the last axis.
Value markTop(GraphBuilder &graph, Value x, int64_t count) {
  int64_t axis = rankOf(x) - 1;
  Value chosen = graph.unsqueeze(findTop(graph, x, axis, count, /*largest=*/true), -1);
  Value isChosen = graph.map(Eq, {chosen, graph.iota(graph.extent(x, axis), 0)});
  return graph.squeeze(graph.reduce(Max, isChosen, axis), axis);
}

/// Picks the best groups of experts, and the best experts in those. The bias counts only for that.
Results importGroupRouter(GraphBuilder &graph, Node &node) {
  Value x = node.input(0), logits = widen(graph, mergeAxes(graph, x, 0, rankOf(x) - 1));
  if (node.hasInput(2))
    logits = graph.matmul(logits, graph.transpose(widen(graph, node.input(2, 2)), {1, 0}));
  Value weights = graph.map(Sigmoid, {logits}), scores = addInput(graph, node, weights, 1);
  int64_t groups = node.getInt("n_group", 1), openGroups = node.getInt("topk_group", 1),
          counted = node.getInt("group_topk", 2), chosen = node.getInt("top_k");
  double sentinel = node.getFloat("router_sentinel", -10000);
  if (graph.hasFailed() || std::min({groups, openGroups, counted, chosen}) < 1)
    return graph.fail("n_group, topk_group, group_topk and top_k must be positive");
  Value open = scores;
  if (openGroups < groups) {
    Expr size = floorDiv(graph.extent(scores, 1), groups);
    Value grouped = reshapeAxes(graph, scores, 1, 1, {groups, size});
    Value best = findTop(graph, grouped, 2, min(size, counted), /*largest=*/true);
    Value sums = graph.squeeze(graph.reduce(Add, takeAlong(graph, grouped, best, 2), 2), 2);
    Value isOpen = graph.unsqueeze(markTop(graph, sums, openGroups), 2);
    open = graph.reshape(graph.select(isOpen, grouped, -INFINITY), shapeOf(scores));
  }
  Value logs = graph.map(Log, {graph.bound(Max, weights, 1e-20)});
  logs = graph.select(markTop(graph, open, chosen), logs, sentinel);
  return {graph.convert(logs, elementTypeOf(x)), scores, weights};
}

// clang-format off
const Operator operators[] = {
    {"MoE",            1, {5, 8}, importMixture,
     "As in ONNX Runtime on a CPU, `use_sparse_mixer` changes nothing."},
    {"MoEGroupRouter", 1, {2, 3}, importGroupRouter},
};
// clang-format on

} // namespace

const Family expertFamily{"Mixtures of experts", operators};

} // namespace tenon::onnx::microsoft
