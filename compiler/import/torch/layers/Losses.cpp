// The losses of torch.nn.functional, with their weights and reductions.
#include "compiler/import/decompose/Activations.h"
#include "compiler/import/decompose/Algorithms.h"
#include "compiler/import/decompose/Alignments.h"
#include "compiler/import/decompose/Indexing.h"
#include "compiler/import/decompose/Statistics.h"
#include "compiler/import/torch/layers/Layers.h"

#include <numbers>

namespace tenon::torch {
namespace {

using enum Function;

enum Reduction : uint8_t { None, Mean, Sum };

/// A mean is over `total`, or else over the number of losses.
Value reduceLosses(GraphBuilder &graph, Node &node, Value losses, Value total = {}) {
  int64_t reduction = node.getInt("reduction", Mean);
  if (reduction == None)
    return losses;
  Value sum = reduceAll(graph, Add, losses);
  if (reduction == Sum)
    return sum;
  return graph.div(sum,
                   total ? total : toNumber(graph, elementCountOf(losses), elementTypeOf(sum)));
}

Value get(Node &node, StringRef argument) { return node.tensorAs(argument, node.getComputeType()); }

Value sumAlong(GraphBuilder &graph, Value x, int64_t axis) {
  return graph.squeeze(graph.reduce(Add, x, axis), axis);
}

/// max(x, 0), whose gradient passes at 0, as clamp_min's does.
Value hinge(GraphBuilder &graph, Value x) { return graph.select(graph.map(Lt, {x, 0}), 0, x); }

//===--- Of each element ---===//

using Formula = Value (*)(GraphBuilder &graph, Node &node, Value x, Value target);

template <Formula formula>
Results importElementwise(GraphBuilder &graph, Node &node) {
  ElementType type =
      getComputeType(promote(node.getResultType(), node.promote({node.getSelfName(), "target"})));
  Value losses =
      formula(graph, node, graph.convert(node.self(), type), node.tensorAs("target", type));
  return reduceLosses(graph, node,
                      node.has("weight") ? graph.mul(losses, get(node, "weight")) : losses);
}

Value squaredError(GraphBuilder &graph, Node &, Value x, Value target) {
  Value error = graph.sub(x, target);
  return graph.mul(error, error);
}

Value absoluteError(GraphBuilder &graph, Node &, Value x, Value target) {
  return graph.map(Abs, {graph.sub(x, target)});
}

Value smoothError(GraphBuilder &graph, Node &node, Value x, Value target) {
  bool isHuber = node.getName() == "huber_loss";
  double knee = node.getFloat(isHuber ? "delta" : "beta", 1), scale = isHuber ? knee : 1;
  Value distance = absoluteError(graph, node, x, target);
  if (knee == 0)
    return graph.mul(distance, scale);
  return graph.select(graph.map(Lt, {distance, knee}),
                      graph.mul(squaredError(graph, node, x, target), 0.5 * scale / knee),
                      graph.mul(graph.sub(distance, 0.5 * knee), scale));
}

/// PyTorch bounds the logarithms, and apart from that the slope.
Value binaryCrossEntropy(GraphBuilder &graph, Node &, Value x, Value target) {
  constexpr double lowestLogarithm = -100, leastVariance = 1e-12;
  auto getLogarithms = [&](Value p) {
    return std::pair(graph.map(Max, {graph.map(Log, {p}), lowestLogarithm}),
                     graph.map(Max, {graph.map(Log1p, {graph.map(Neg, {p})}), lowestLogarithm}));
  };
  auto mix = [&](std::pair<Value, Value> logarithms) {
    return graph.sub(graph.mul(graph.sub(target, 1), logarithms.second),
                     graph.mul(target, logarithms.first));
  };
  Value isAtEnd = graph.map(Lt, {graph.mul(x, graph.sub(1, x)), leastVariance});
  Value tangent =
      graph.add(graph.mul(x, graph.detach(graph.div(graph.sub(x, target), leastVariance))),
                mix(getLogarithms(graph.detach(x))));
  return graph.map(Surrogate, {mix(getLogarithms(x)),
                               graph.select(isAtEnd, tangent,
                                            mix(getLogarithms(graph.select(isAtEnd, 0.5, x))))});
}

Value binaryCrossEntropyOfLogits(GraphBuilder &graph, Node &node, Value x, Value target) {
  Value surprise = softplus(graph, graph.map(Neg, {x}));
  if (node.has("pos_weight"))
    surprise =
        graph.mul(surprise, graph.add(graph.mul(graph.sub(get(node, "pos_weight"), 1), target), 1));
  return graph.add(graph.mul(graph.sub(1, target), x), surprise);
}

Value divergence(GraphBuilder &graph, Node &node, Value x, Value target) {
  if (node.getFlag("log_target"))
    return graph.mul(graph.map(Exp, {target}), graph.sub(target, x));
  Value logarithm = graph.map(Log, {graph.select(graph.map(Eq, {target, 0}), 1, target)});
  return graph.mul(target, graph.sub(logarithm, x));
}

Value softMargin(GraphBuilder &graph, Node &, Value x, Value target) {
  return softplus(graph, graph.map(Neg, {graph.mul(x, target)}));
}

Value hingeEmbedding(GraphBuilder &graph, Node &node, Value x, Value target) {
  Value apart = hinge(graph, graph.sub(node.getFloat("margin", 1), x));
  return graph.add(graph.select(graph.map(Ne, {target, 1}), apart, 0),
                   graph.select(graph.map(Ne, {target, -1}), x, 0));
}

Value poisson(GraphBuilder &graph, Node &node, Value x, Value target) {
  double epsilon = node.getFloat("eps");
  Value loss = node.getFlag("log_input")
                   ? graph.sub(graph.map(Exp, {x}), graph.mul(target, x))
                   : graph.sub(x, graph.mul(target, graph.map(Log, {graph.add(x, epsilon)})));
  if (!node.getFlag("full"))
    return loss;
  Value isSmall = graph.map(Le, {target, 1}), count = graph.select(isSmall, 1, target);
  Value stirling =
      graph.add(graph.mul(count, graph.sub(graph.map(Log, {count}), 1)),
                graph.mul(graph.map(Log, {graph.mul(count, 2 * std::numbers::pi)}), 0.5));
  return graph.add(loss, graph.select(isSmall, 0, stirling));
}

//===--- Of pairs and triples ---===//

Results importMarginRanking(GraphBuilder &graph, Node &node) {
  Value lead = graph.mul(get(node, "target"), graph.sub(get(node, "input1"), get(node, "input2")));
  return reduceLosses(graph, node, hinge(graph, graph.sub(node.getFloat("margin", 0), lead)));
}

Results importCosineEmbedding(GraphBuilder &graph, Node &node) {
  Value a = get(node, "input1"), b = get(node, "input2"), target = get(node, "target");
  auto dot = [&](Value x, Value y) { return sumAlong(graph, graph.mul(x, y), -1); };
  Value squares = graph.mul(graph.add(dot(a, a), 1e-12), graph.add(dot(b, b), 1e-12));
  Value cosine = graph.div(dot(a, b), graph.map(Sqrt, {squares}));
  Value apart = hinge(graph, graph.sub(cosine, node.getFloat("margin", 0)));
  return reduceLosses(graph, node,
                      graph.select(graph.map(Eq, {target, 1}), graph.sub(1, cosine),
                                   graph.select(graph.map(Eq, {target, -1}), apart, 0)));
}

Results importTripletMargin(GraphBuilder &graph, Node &node) {
  double p = node.getFloat("p", 2);
  auto measure = [&](StringRef a, StringRef b) {
    Value gaps = graph.map(
        Abs, {graph.add(graph.sub(get(node, a), get(node, b)), node.getFloat("eps", 1e-6))});
    if (std::isinf(p))
      return graph.squeeze(graph.reduce(p > 0 ? Max : Min, gaps, -1), -1);
    return graph.map(Pow, {sumAlong(graph, graph.map(Pow, {gaps, p}), -1), 1 / p});
  };
  Value far = measure("anchor", "negative");
  if (node.getFlag("swap"))
    far = graph.map(Min, {far, measure("positive", "negative")});
  Value lead = graph.sub(measure("anchor", "positive"), far);
  return reduceLosses(graph, node, hinge(graph, graph.add(lead, node.getFloat("margin", 1))));
}

//===--- Over classes ---===//

/// Scores with their classes on axis 1, or on axis 0 for a single sample.
struct Classes {
  Classes(GraphBuilder &graph, Node &node, Value scores)
      : axis(rankOf(scores) > 1), count(graph.extent(scores, axis)),
        weights(node.optionalOperand("weight")) {
    if (weights)
      weights = graph.reshape(weights, count);
  }

  Value weigh(GraphBuilder &graph, Value x) const {
    return weights ? graph.mul(x, alongAxis(graph, weights, axis, rankOf(x))) : x;
  }

  /// Each sample's element of `x`.
  Value choose(GraphBuilder &graph, Value x, Value target) const {
    return graph.squeeze(takeAlong(graph, x, graph.unsqueeze(target, axis), axis), axis);
  }

  int64_t axis;
  Expr count;
  Value weights;
};

/// The loss, and the sum of its samples' weights.
Results negateLikelihood(GraphBuilder &graph, Node &node, Value logarithms, double smoothing) {
  Classes classes(graph, node, logarithms);
  ElementType type = elementTypeOf(logarithms);
  Value target = node.tensorAs("target", ElementType::I64);
  if (rankOf(logarithms) == 1)
    target = graph.reshape(target, {});
  if (graph.hasFailed() || rankOf(target) != rankOf(logarithms) - 1)
    return graph.fail("the target is {0}, which does not suit {1}", typeOf(target).str(),
                      typeOf(logarithms).str());
  Value counts = graph.map(Ne, {target, graph.dim(node.getExpr("ignore_index", -100))});
  target = refuseNegative(graph, graph.select(counts, target, 0), classes.count);
  Value weights = classes.weights ? graph.take(classes.weights, target, 0) : graph.scalar(type, 1);
  Value likelihood = graph.mul(classes.choose(graph, logarithms, target), weights);
  if (smoothing > 0) {
    Value average =
        graph.squeeze(mean(graph, classes.weigh(graph, logarithms), classes.axis), classes.axis);
    likelihood = graph.add(graph.mul(likelihood, 1 - smoothing), graph.mul(average, smoothing));
  }
  Value total = graph.detach(reduceAll(graph, Add, graph.select(counts, weights, 0)));
  Value loss =
      reduceLosses(graph, node, graph.select(counts, graph.map(Neg, {likelihood}), 0), total);
  bool hasTotal = rankOf(logarithms) == 1 || node.getInt("reduction", Mean) != None;
  return {loss, hasTotal ? total : graph.scalar(type, 0)};
}

Results importLikelihood(GraphBuilder &graph, Node &node) {
  return negateLikelihood(graph, node, get(node, "self"), 0);
}

Results importCrossEntropy(GraphBuilder &graph, Node &node) {
  Value x = get(node, "self");
  Classes classes(graph, node, x);
  Value logarithms = graph.softmax(x, classes.axis, /*log=*/true);
  double smoothing = node.getFloat("label_smoothing", 0);
  if (!isFloat(elementTypeOf(node.tensor("target"))))
    return negateLikelihood(graph, node, logarithms, smoothing);
  node.ignore({"ignore_index"});
  Value shares = graph.add(graph.mul(get(node, "target"), 1 - smoothing),
                           graph.div(smoothing, toNumber(graph, classes.count, elementTypeOf(x))));
  Value likelihood =
      sumAlong(graph, classes.weigh(graph, graph.mul(logarithms, shares)), classes.axis);
  return reduceLosses(graph, node, graph.map(Neg, {likelihood}));
}

/// The losses of the rows of a matrix, as those of a `target` that may have been one sample.
Value reduceRows(GraphBuilder &graph, Node &node, Value losses, bool hasBatch) {
  return reduceLosses(graph, node, hasBatch ? losses : graph.reshape(losses, {}));
}

Value asRows(GraphBuilder &graph, Value x) {
  return graph.unsqueeze(x, axisRange(0, 2 - rankOf(x)));
}

Results importMultiMargin(GraphBuilder &graph, Node &node) {
  Value x = asRows(graph, get(node, "self"));
  Classes classes(graph, node, x);
  Value target = refuseNegative(graph, flatten(graph, node.tensor("target")), classes.count);
  Value lead = graph.sub(x, graph.unsqueeze(classes.choose(graph, x, target), 1));
  Value terms = relu(graph, graph.add(lead, node.getFloat("margin", 1)));
  if (node.getInt("p", 1) == 2)
    terms = graph.mul(terms, terms);
  terms = graph.select(oneHot(graph, target, classes.count, 1), 0, terms);
  Value losses = graph.squeeze(mean(graph, terms, 1), 1);
  if (classes.weights)
    losses = graph.mul(losses, graph.take(classes.weights, target, 0));
  return reduceRows(graph, node, losses, rankOf(node.tensor("target")) > 0);
}

Results importMultiLabelMargin(GraphBuilder &graph, Node &node) {
  Value x = asRows(graph, get(node, "self")), labels = asRows(graph, node.tensor("target"));
  // The labels of a sample end at the first that is negative.
  Value isLabel = graph.map(Ge, {accumulate(graph, Min, labels, 1, /*exclusive=*/false), 0});
  labels = graph.select(isLabel, labels, 0);
  Value isTarget =
      graph.scatter(Max, graph.splat(elementTypeOf(x), shapeOf(x), 0), isLabel, labels, {0, -1});
  Value lead = graph.sub(graph.unsqueeze(takeAlong(graph, x, labels, 1), 2), graph.unsqueeze(x, 1));
  Value counts = graph.map(
      And, {graph.unsqueeze(isLabel, 2), graph.unsqueeze(graph.map(Eq, {isTarget, 0}), 1)});
  Value terms = sumAlong(graph, graph.select(counts, relu(graph, graph.sub(1, lead)), 0), 1);
  return {reduceRows(graph, node, graph.squeeze(mean(graph, terms, 1), 1), rankOf(node.self()) > 1),
          graph.reshape(isTarget, shapeOf(node.tensor("target")))};
}

//===--- Connectionist temporal classification ---===//

Value readLengths(GraphBuilder &graph, Node &node, StringRef argument) {
  if (node.isTensor(argument))
    return flatten(graph, node.tensorAs(argument, ElementType::I64));
  Shape lengths = node.getExprs(argument);
  return graph.dims(lengths, std::ssize(lengths));
}

Results importCtc(GraphBuilder &graph, Node &node) {
  Value logarithms = get(node, "log_probs"), labels = node.tensorAs("targets", ElementType::I64);
  bool hasBatch = rankOf(logarithms) != 2;
  logarithms = hasBatch ? logarithms : graph.unsqueeze(logarithms, 1);
  Value durations = readLengths(graph, node, "input_lengths"),
        lengths = readLengths(graph, node, "target_lengths");
  if (rankOf(labels) == 1) {
    // They follow one another. No more of them than there are steps can be matched.
    Expr all = graph.extent(labels, 0);
    Value starts = graph.unsqueeze(accumulate(graph, Add, lengths, 0, /*exclusive=*/true), 1);
    Value positions = graph.add(starts, graph.iota(min(all, graph.extent(logarithms, 0) + 1), 0));
    labels = graph.take(labels, graph.map(Min, {positions, graph.dim(all - 1)}), 0);
  }
  if (graph.hasFailed() || rankOf(logarithms) != 3 || rankOf(labels) != 2)
    return graph.fail("it needs scores of rank 2 or 3, and targets of rank 1 or 2");
  Value losses = graph.map(
      Neg, {sumAlignments(graph, logarithms, durations, labels, lengths, node.getInt("blank", 0))});

  // PyTorch's gradient is that of the scores before a log_softmax, which adds the probabilities.
  Value isHeard =
      graph.map(Lt, {positionsAlong(graph, graph.extent(logarithms, 0), 0, 2), durations});
  Value mass = graph.select(isHeard, sumAlong(graph, graph.map(Exp, {logarithms}), 2), 0);
  losses = graph.map(Surrogate, {losses, graph.add(losses, sumAlong(graph, mass, 0))});
  if (node.getFlag("zero_infinity"))
    losses = graph.select(graph.map(IsInf, {losses}), 0, losses);
  if (node.getName() == "_ctc_loss")
    return losses;
  if (node.getInt("reduction", Mean) == Mean)
    losses = graph.div(losses, graph.map(Max, {lengths, 1}));
  return reduceRows(graph, node, losses, hasBatch);
}

// clang-format off
const Operator operators[] = {
    {"mse_loss",                         importElementwise<squaredError>},
    {"l1_loss",                          importElementwise<absoluteError>},
    {"smooth_l1_loss huber_loss",        importElementwise<smoothError>},
    {"binary_cross_entropy",             importElementwise<binaryCrossEntropy>},
    {"binary_cross_entropy_with_logits", importElementwise<binaryCrossEntropyOfLogits>},
    {"kl_div",                           importElementwise<divergence>},
    {"soft_margin_loss",                 importElementwise<softMargin>},
    {"hinge_embedding_loss",             importElementwise<hingeEmbedding>},
    {"poisson_nll_loss",                 importElementwise<poisson>},
    {"margin_ranking_loss",              importMarginRanking},
    {"cosine_embedding_loss",            importCosineEmbedding},
    {"triplet_margin_loss",              importTripletMargin},
    {"nll_loss nll_loss_nd nll_loss_forward nll_loss2d nll_loss2d_forward", importLikelihood},
    {"cross_entropy_loss",               importCrossEntropy},
    {"multi_margin_loss",                importMultiMargin},
    {"multilabel_margin_loss multilabel_margin_loss_forward", importMultiLabelMargin},
    {"ctc_loss _ctc_loss",               importCtc},
};
// clang-format on

} // namespace

const Family lossFamily{"Losses", operators};

} // namespace tenon::torch
