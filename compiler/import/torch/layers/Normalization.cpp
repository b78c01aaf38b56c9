// Layers that rescale a tensor by its own statistics or by running ones, and their gradients.
#include "compiler/import/decompose/Statistics.h"
#include "compiler/import/torch/layers/Layers.h"

namespace tenon::torch {
namespace {

using enum Function;

struct Moments {
  Moments(Value mean, Value variance) : mean(mean), variance(variance) {}
  Moments(GraphBuilder &graph, Value x, Axes axes) : mean(tenon::mean(graph, x, axes)) {
    Value deviation = graph.sub(x, mean);
    variance = tenon::mean(graph, graph.mul(deviation, deviation), axes);
  }

  Value getInverseDeviation(GraphBuilder &graph, double epsilon) const {
    return graph.div(1, graph.map(Sqrt, {graph.add(variance, epsilon)}));
  }

  Value mean, variance;
};

/// An argument that has an element for each channel of `x`; null for None.
Value perChannel(GraphBuilder &graph, Node &node, StringRef argument, Value x) {
  Value vector = node.optionalOperand(argument);
  return vector ? alongAxis(graph, vector, 1, rankOf(x)) : vector;
}

Value scaleAndShift(GraphBuilder &graph, Value x, Value scale, Value bias) {
  x = scale ? graph.mul(x, scale) : x;
  return bias ? graph.add(x, bias) : x;
}

bool checkChannels(GraphBuilder &graph, Value x) {
  if (rankOf(x) < 2)
    graph.fail("the input is {0}, but needs a batch and channels", typeOf(x).str());
  return !graph.hasFailed();
}

//===--- With running statistics ---===//

/// The running mean and variance after a batch whose `moments` are each of `count` elements.
Moments track(GraphBuilder &graph, Node &node, const Moments &moments, const Expr &count) {
  ElementType type = elementTypeOf(moments.mean);
  Value momentum = node.tensorAs("momentum", type);
  auto blend = [&](StringRef argument, Value measured) {
    measured = flatten(graph, mean(graph, measured, 0));
    return graph.detach(graph.add(graph.mul(node.tensorAs(argument, type), graph.sub(1, momentum)),
                                  graph.mul(measured, momentum)));
  };
  Value correction = graph.div(toNumber(graph, count, type), toNumber(graph, count - 1, type));
  return {blend("running_mean", moments.mean),
          blend("running_var", graph.mul(moments.variance, correction))};
}

void updateStatistics(Node &node, const Moments &next) {
  node.update("running_mean", next.mean);
  node.update("running_var", next.variance);
}

/// One scale and one shift, which fold into the weights before them.
Value applyRunningStatistics(GraphBuilder &graph, Node &node, Value x) {
  node.ignore({"momentum"});
  if (!node.has("running_mean") || !node.has("running_var"))
    return graph.fail("it needs running statistics outside training");
  auto get = [&](StringRef argument) { return perChannel(graph, node, argument, x); };
  Value deviation = graph.map(Sqrt, {graph.add(get("running_var"), node.getFloat("eps"))});
  Value weight = get("weight"), bias = get("bias");
  Value scale = weight ? graph.div(weight, deviation) : graph.div(1, deviation);
  Value shift = graph.mul(get("running_mean"), scale);
  return scaleAndShift(graph, x, scale, bias ? graph.sub(bias, shift) : graph.map(Neg, {shift}));
}

Results importBatchNorm(GraphBuilder &graph, Node &node) {
  node.ignore({"cudnn_enabled", "momentum"});
  Value x = node.operand("input");
  if (x && node.getName() == "batch_norm" && elementCountOf(x) == 0) {
    node.ignore({"weight", "bias", "running_mean", "running_var", "training", "eps"});
    return x;
  }
  if (!x || !checkChannels(graph, x))
    return graph.fail("it needs an input");
  Value nothing = graph.splat(ElementType::F32, Expr(0), 0);
  Results results(node.getResultCount(), nothing);
  results.resize(std::max<size_t>(results.size(), 3));
  std::optional<Moments> next;
  if (!node.getFlag("training", node.getName().contains("with_update"))) {
    results[0] = applyRunningStatistics(graph, node, x);
    next.emplace(node.optionalTensor("running_mean"), node.optionalTensor("running_var"));
  } else {
    SmallVector<int64_t> axes = axisRange(1, rankOf(x));
    axes[0] = 0;
    Moments batch(graph, x, axes);
    Value inverse = batch.getInverseDeviation(graph, node.getFloat("eps"));
    Value scale = scaleAndShift(graph, inverse, perChannel(graph, node, "weight", x), {});
    results[0] =
        scaleAndShift(graph, graph.sub(x, batch.mean), scale, perChannel(graph, node, "bias", x));
    results[1] = graph.detach(flatten(graph, batch.mean));
    results[2] = graph.detach(flatten(graph, inverse));
    if (node.has("running_mean") && node.has("running_var"))
      next = track(graph, node, batch, shapeOf(x)[0] * product(shapeOf(x).drop_front(2)));
    if (next && !node.getName().ends_with("functional"))
      updateStatistics(node, *next);
  }
  if (next && node.getName().ends_with("functional"))
    std::tie(results.end()[-2], results.back()) = std::pair(next->mean, next->variance);
  return results;
}

Results importInstanceNorm(GraphBuilder &graph, Node &node) {
  node.ignore({"cudnn_enabled", "momentum"});
  Value x = widen(graph, node.self());
  if (!checkChannels(graph, x))
    return {};
  if (!node.getFlag("use_input_stats"))
    return applyRunningStatistics(graph, node, x);
  SmallVector<int64_t> axes = axisRange(2, rankOf(x));
  if (node.has("running_mean") && node.has("running_var"))
    updateStatistics(node, track(graph, node, {graph, x, axes}, product(shapeOf(x).drop_front(2))));
  return scaleAndShift(graph, graph.normalize(x, axes, node.getFloat("eps"), /*centered=*/true),
                       perChannel(graph, node, "weight", x), perChannel(graph, node, "bias", x));
}

//===--- Without ---===//

SmallVector<int64_t> readNormalizedAxes(GraphBuilder &graph, Node &node, Value x) {
  int64_t count = std::ssize(node.getExprs("normalized_shape"));
  if (count > rankOf(x))
    graph.fail("it cannot normalize {0} axes of {1}", count, typeOf(x).str());
  return axisRange(std::max<int64_t>(rankOf(x) - count, 0), rankOf(x));
}

Results importLayerNorm(GraphBuilder &graph, Node &node) {
  node.ignore({"cudnn_enable"});
  Value x = widen(graph, node.self());
  SmallVector<int64_t> axes = readNormalizedAxes(graph, node, x);
  double epsilon = node.getFloat("eps", 1e-5);
  Value y = scaleAndShift(graph, graph.normalize(x, axes, epsilon, /*centered=*/true),
                          node.optionalOperand("weight"), node.optionalOperand("bias"));
  if (!node.isResultUsed(1) && !node.isResultUsed(2))
    return y;
  Moments moments(graph, x, axes);
  return {y, graph.detach(moments.mean), graph.detach(moments.getInverseDeviation(graph, epsilon))};
}

Results importRmsNorm(GraphBuilder &graph, Node &node) {
  Value x = widen(graph, node.self());
  double epsilon =
      node.getFloat("eps", getRealType(elementTypeOf(x)) == ElementType::F64 ? 0x1p-52 : 0x1p-23);
  Value y = graph.normalize(x, readNormalizedAxes(graph, node, x), epsilon, /*centered=*/false);
  return scaleAndShift(graph, y, node.optionalOperand("weight"), {});
}

/// [N, groups, channels of a group, spatial...]
Value splitGroups(GraphBuilder &graph, Node &node, Value x) {
  node.ignore({"N", "C", "HxW", "cudnn_enabled", "output_mask"});
  int64_t groups = node.getInt(node.has("group") ? "group" : "num_groups");
  if (!checkChannels(graph, x) || groups < 1)
    return graph.fail("the number of groups must be positive");
  return reshapeAxes(graph, x, 1, 1, {groups, floorDiv(graph.extent(x, 1), groups)});
}

Results importGroupNorm(GraphBuilder &graph, Node &node) {
  Value x = widen(graph, node.self()), grouped = splitGroups(graph, node, x);
  if (graph.hasFailed())
    return {};
  SmallVector<int64_t> axes = axisRange(2, rankOf(grouped));
  double epsilon = node.getFloat("eps", 1e-5);
  Value y = graph.reshape(graph.normalize(grouped, axes, epsilon, /*centered=*/true), shapeOf(x));
  y = scaleAndShift(graph, y, perChannel(graph, node, "weight", x),
                    perChannel(graph, node, "bias", x));
  if (!node.isResultUsed(1) && !node.isResultUsed(2))
    return y;
  Moments moments(graph, grouped, axes);
  return {y, graph.squeeze(moments.mean, axes),
          graph.squeeze(moments.getInverseDeviation(graph, epsilon), axes)};
}

Results importWeightNorm(GraphBuilder &graph, Node &node) {
  Value v = widen(graph, node.self());
  SmallVector<int64_t> axes = axisRange(0, rankOf(v));
  // -1 is the mark for "all axes", and not the last.
  if (node.getInt("dim", 0) != -1)
    llvm::erase(axes, node.getAxis("dim", rankOf(v), 0));
  Value norm = pNorm(graph, v, 2, [&](Value squares) { return graph.reduce(Add, squares, axes); });
  return {graph.mul(v, graph.div(node.tensorAs("g", elementTypeOf(v)), norm)), norm};
}

//===--- Gradients ---===//

/// What a norm's backward operator starts from. The saved statistics have no gradient of their own,
/// so they get those of statistics that are measured again.
struct Normalized {
  Normalized(GraphBuilder &graph, Value x, Value average, Value savedInverse, Axes axes)
      : axes(axes) {
    Moments moments(graph, x, axes);
    average = graph.map(Surrogate, {graph.reshape(average, shapeOf(moments.mean)), moments.mean});
    savedInverse = graph.reshape(savedInverse, shapeOf(moments.mean));
    // The variance plus an epsilon that is not given.
    Value square = graph.map(
        Surrogate, {graph.div(1, graph.mul(savedInverse, savedInverse)), moments.variance});
    inverse = graph.map(Surrogate, {savedInverse, graph.div(1, graph.map(Sqrt, {square}))});
    value = graph.mul(graph.sub(x, average), inverse);
  }

  Value pullBack(GraphBuilder &graph, Value dy) const {
    Value along = graph.mul(value, mean(graph, graph.mul(dy, value), axes));
    return graph.mul(graph.sub(graph.sub(dy, mean(graph, dy, axes)), along), inverse);
  }

  SmallVector<int64_t> axes;
  Value value, inverse;
};

/// The gradients of the input, and of a weight and a bias that do not vary along `summed`.
Results listGradients(GraphBuilder &graph, Node &node, Value dx, Value dy, Value normalized,
                      Axes summed) {
  node.ignore({"output_mask", "bias"});
  auto sum = [&](Value terms) { return graph.squeeze(graph.reduce(Add, terms, summed), summed); };
  return {dx, sum(graph.mul(dy, normalized)), sum(dy)};
}

SmallVector<int64_t> listAllButChannels(Value x) {
  SmallVector<int64_t> axes = axisRange(0, rankOf(x));
  llvm::erase(axes, 1);
  return axes;
}

Results importLayerNormBackward(GraphBuilder &graph, Node &node) {
  Value x = widen(graph, node.tensor("input")), dy = widen(graph, node.self());
  Normalized norm(graph, x, node.tensor("mean"), node.tensor("rstd"),
                  readNormalizedAxes(graph, node, x));
  Value dx = norm.pullBack(graph, scaleAndShift(graph, dy, node.optionalTensor("weight"), {}));
  return listGradients(graph, node, dx, dy, norm.value,
                       axisRange(0, rankOf(x) - std::ssize(norm.axes)));
}

Value scaleChannels(GraphBuilder &graph, Node &node, Value dy) {
  return node.has("weight") ? graph.mul(dy, alongAxis(graph, node.tensor("weight"), 1, rankOf(dy)))
                            : dy;
}

Results importGroupNormBackward(GraphBuilder &graph, Node &node) {
  Value x = widen(graph, node.tensor("input")),
        dy = widen(graph, node.tensor("grad_out", rankOf(x)));
  Value grouped = splitGroups(graph, node, x);
  if (graph.hasFailed())
    return {};
  Normalized norm(graph, grouped, node.tensor("mean"), node.tensor("rstd"),
                  axisRange(2, rankOf(grouped)));
  Value dx = norm.pullBack(graph, splitGroups(graph, node, scaleChannels(graph, node, dy)));
  return listGradients(graph, node, graph.reshape(dx, shapeOf(x)), dy,
                       graph.reshape(norm.value, shapeOf(x)), listAllButChannels(x));
}

Results importBatchNormBackward(GraphBuilder &graph, Node &node) {
  node.ignore({"running_mean", "running_var", "save_mean", "save_invstd", "eps"});
  Value x = widen(graph, node.tensor("input")),
        dy = widen(graph, node.tensor("grad_out", rankOf(x)));
  if (!checkChannels(graph, x))
    return {};
  SmallVector<int64_t> axes = listAllButChannels(x);
  Value scaled = scaleChannels(graph, node, dy);
  if (node.getFlag("train")) {
    Normalized norm(graph, x, node.tensor("save_mean"), node.tensor("save_invstd"), axes);
    return listGradients(graph, node, norm.pullBack(graph, scaled), dy, norm.value, axes);
  }
  auto get = [&](StringRef argument) {
    return alongAxis(graph, node.tensor(argument), 1, rankOf(x));
  };
  Moments running(get("running_mean"), get("running_var"));
  Value inverse = running.getInverseDeviation(graph, node.getFloat("eps"));
  return listGradients(graph, node, graph.mul(scaled, inverse), dy,
                       graph.mul(graph.sub(x, running.mean), inverse), axes);
}

// clang-format off
const Operator operators[] = {
    {"batch_norm native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_no_training "
     "_native_batch_norm_legit_functional _batch_norm_no_update _batch_norm_with_update "
     "_batch_norm_with_update_functional",   importBatchNorm},
    {"instance_norm",                        importInstanceNorm},
    {"layer_norm native_layer_norm",         importLayerNorm},
    {"rms_norm _fused_rms_norm",             importRmsNorm},
    {"group_norm native_group_norm",         importGroupNorm},
    {"_weight_norm _weight_norm_interface",  importWeightNorm},
    {"native_batch_norm_backward",           importBatchNormBackward},
    {"native_layer_norm_backward",           importLayerNormBackward},
    {"native_group_norm_backward",           importGroupNormBackward},
};
// clang-format on

} // namespace

const Family normalizationFamily{"Normalization", operators};

} // namespace tenon::torch
