// Operators that rescale a tensor by its own statistics or by stored ones.
#include "compiler/import/decompose/Statistics.h"
#include "compiler/import/onnx/families/Shared.h"

namespace tenon::onnx {
namespace {

using enum Function;

double getEpsilon(Node &node) { return node.getFloat("epsilon", 1e-5F); }

/// `x * scale + bias`, where `bias` may be null and neither may enlarge `x`.
Value scaleAndShift(GraphBuilder &graph, Value x, Value scale, Value bias) {
  x = graph.mul(x, graph.broadcast(scale, shapeOf(x)));
  return bias ? graph.add(x, graph.broadcast(bias, shapeOf(x))) : x;
}

/// An input that starts at the channel axis of `x`, with the axes that it needs to broadcast.
Value perChannel(GraphBuilder &graph, Value parameter, Value x) {
  Shape shape(shapeOf(parameter));
  shape.resize(std::max(rankOf(x) - 1, rankOf(parameter)), 1);
  return graph.reshape(graph.convert(parameter, getComputeType(elementTypeOf(x))), shape);
}

struct Moments {
  Value mean, variance;
};

Moments computeMoments(GraphBuilder &graph, Value x, Axes axes) {
  Value average = mean(graph, x, axes), deviation = graph.sub(x, average);
  return {average, mean(graph, graph.mul(deviation, deviation), axes)};
}

/// `value`, computed from copies of its weights that training leaves alone.
Value asStatistic(GraphBuilder &graph, Value value) {
  Operation *op = value.getDefiningOp();
  auto map = llvm::dyn_cast_if_present<MapOp>(op);
  if (!llvm::isa_and_present<ConstantOp, ReshapeOp>(op) && !(map && map.getFunction() == Cast))
    return value;
  auto operands = llvm::map_to_vector(op->getOperands(),
                                      [&](Value operand) { return asStatistic(graph, operand); });
  Operation *copy = graph.getOpBuilder().clone(*op);
  copy->setOperands(operands);
  if (auto constant = dyn_cast<ConstantOp>(copy))
    constant.setStatistic(constant.getWeight().has_value());
  return copy->getResult(0);
}

Results importBatchNormalization(GraphBuilder &graph, Node &node) {
  node.ignore({"is_test", "spatial"}); // the parameters' shapes tell as much
  Value x = node.input(0);
  auto parameter = [&](size_t index) { return perChannel(graph, node.input(index), x); };
  double momentum = node.getFloat("momentum", 0.9F);
  Moments moments{asStatistic(graph, parameter(3)), asStatistic(graph, parameter(4))};
  Results results(1);
  // Before opset 14, having more outputs is what says so.
  if (node.getOpset() < 14 ? node.getOutputCount() > 1 : node.getFlag("training_mode")) {
    SmallVector<int64_t> axes = axisRange(2, rankOf(x));
    axes.push_back(0);
    auto track = [&](size_t index, Value &statistic, Value measured) {
      Value running = node.input(index), kept = graph.mul(statistic, momentum);
      statistic = graph.squeeze(measured, 0);
      Value updated = graph.add(kept, graph.mul(statistic, 1 - momentum));
      results.push_back(
          graph.convert(graph.reshape(updated, shapeOf(running)), elementTypeOf(running)));
    };
    Moments batch = computeMoments(graph, widen(graph, x), axes);
    track(3, moments.mean, batch.mean);
    track(4, moments.variance, batch.variance);
    results.push_back(graph.convert(flatten(graph, batch.mean), elementTypeOf(x)));
  }
  Value scale = parameter(1), bias = parameter(2);
  scale = graph.div(scale, graph.map(Sqrt, {graph.add(moments.variance, getEpsilon(node))}));
  bias = graph.sub(bias, graph.mul(moments.mean, scale));
  results[0] = graph.convert(scaleAndShift(graph, x, scale, bias), elementTypeOf(x));
  return results;
}

/// Applies inputs 1 and 2 along axis 1.
Value scaleChannels(GraphBuilder &graph, Node &node, Value x) {
  Value scale = perChannel(graph, node.input(1, 1), x),
        bias = perChannel(graph, node.input(2, 1), x);
  return graph.convert(scaleAndShift(graph, x, scale, bias), elementTypeOf(x));
}

Results importInstanceNormalization(GraphBuilder &graph, Node &node) {
  Value x = node.input(0);
  return scaleChannels(
      graph, node,
      graph.normalize(x, axisRange(2, rankOf(x)), getEpsilon(node), /*centered=*/true));
}

Results importGroupNormalization(GraphBuilder &graph, Node &node) {
  node.ignore({"stash_type"}); // statistics never have less than f32's precision
  Value x = node.input(0);
  int64_t groups = node.getInt("num_groups");
  Value grouped = reshapeAxes(graph, x, 1, 1, {groups, floorDiv(graph.extent(x, 1), groups)});
  grouped =
      graph.normalize(grouped, axisRange(2, rankOf(grouped)), getEpsilon(node), /*centered=*/true);
  // The scale and bias were per group before opset 21.
  if (node.getOpset() < 21)
    return graph.reshape(scaleChannels(graph, node, grouped), shapeOf(x));
  return scaleChannels(graph, node, graph.reshape(grouped, shapeOf(x)));
}

Results importLayerNormalization(GraphBuilder &graph, Node &node) {
  Value x = node.input(0);
  LayerNorm norm{node.input(1), node.optionalInput(2), node.getAxis(rankOf(x), -1),
                 getEpsilon(node)};
  ElementType stashType = node.getElementType("stash_type", ElementType::F32);
  // Before opset 17 the result has the type of the scale.
  ElementType type = elementTypeOf(node.getOpset() < 17 ? norm.scale : x);
  Value result = graph.convert(norm.apply(graph, x), type);
  if (!node.isOutputUsed(1) && !node.isOutputUsed(2))
    return result;
  x = widen(graph, x);
  return {result, graph.convert(norm.getMean(graph, x), stashType),
          graph.convert(norm.getInverseDeviation(graph, x), stashType)};
}

Results importRMSNormalization(GraphBuilder &graph, Node &node) {
  node.ignore({"stash_type"});
  Value x = node.input(0), scale = node.input(1);
  x = graph.normalize(x, axisRange(node.getAxis(rankOf(x), -1), rankOf(x)), getEpsilon(node),
                      /*centered=*/false);
  return scaleAndShift(graph, graph.convert(x, elementTypeOf(scale)), scale, nullptr);
}

Results importMeanVarianceNormalization(GraphBuilder &graph, Node &node) {
  Value x = widen(graph, node.input(0));
  Moments moments =
      computeMoments(graph, x, node.getAxesInOrder(node.getInts("axes", {0, 2, 3}), rankOf(x)));
  Value deviation = graph.add(graph.map(Sqrt, {moments.variance}), node.getFloat("epsilon", 1e-9F));
  return graph.convert(graph.div(graph.sub(x, moments.mean), deviation),
                       elementTypeOf(node.input(0)));
}

Results importOldMeanVarianceNormalization(GraphBuilder &graph, Node &node) {
  Value x = node.input(0, 4);
  SmallVector<int64_t> axes = axisRange(node.getFlag("across_channels") ? 1 : 2, 4);
  axes.push_back(0); // ONNX Runtime takes in the batch, as later opsets do
  if (node.getFlag("normalize_variance", true))
    return graph.normalize(x, axes, 0, /*centered=*/true);
  return graph.sub(x, mean(graph, x, axes));
}

Results importLpNormalization(GraphBuilder &graph, Node &node) {
  Value x = widen(graph, node.input(0));
  int64_t axis = node.getAxis(rankOf(x), -1);
  Value norm = pNorm(graph, x, node.getInt("p", 2),
                     [&](Value powers) { return graph.reduce(Add, powers, axis); });
  Value divisor = graph.select(graph.map(Eq, {norm, 0}), INFINITY, norm);
  return graph.convert(graph.div(x, divisor), elementTypeOf(node.input(0)));
}

Results importLRN(GraphBuilder &graph, Node &node) {
  Value x = node.input(0);
  int64_t size = node.getInt("size");
  return normalizeLocally(graph, x, 1, size, node.getFloat("bias", 1),
                          node.getFloat("alpha", 1e-4F) / double(size),
                          node.getFloat("beta", 0.75));
}

// clang-format off
const Operator operators[] = {
    {"BatchNormalization",        since(6),  5,      importBatchNormalization,
     "No `saved_var`, which runtimes do not agree on."},
    {"GroupNormalization",        since(18), 3,      importGroupNormalization},
    {"InstanceNormalization",     since(1),  3,      importInstanceNormalization},
    {"LRN",                       since(1),  1,      importLRN},
    {"LayerNormalization",        since(1),  {2, 3}, importLayerNormalization},
    {"LpNormalization",           since(1),  1,      importLpNormalization},
    {"MeanVarianceNormalization", {1, 8},    1,      importOldMeanVarianceNormalization},
    {"MeanVarianceNormalization", since(9),  1,      importMeanVarianceNormalization},
    {"RMSNormalization",          since(23), 2,      importRMSNormalization},
};
// clang-format on

} // namespace

Value LayerNorm::apply(GraphBuilder &graph, Value x) const {
  return scaleAndShift(graph, graph.normalize(x, axisRange(axis, rankOf(x)), epsilon, isCentered),
                       scale, bias);
}

Value LayerNorm::getMean(GraphBuilder &graph, Value x) const {
  Value average = mean(graph, x, axisRange(axis, rankOf(x)));
  return isCentered ? average : graph.splat(elementTypeOf(x), shapeOf(average), 0);
}

Value LayerNorm::getInverseDeviation(GraphBuilder &graph, Value x) const {
  Value deviation = graph.sub(x, getMean(graph, x));
  Value variance = mean(graph, graph.mul(deviation, deviation), axisRange(axis, rankOf(x)));
  return graph.div(1, graph.map(Sqrt, {graph.add(variance, epsilon)}));
}

const Family normalizationFamily{"Normalization", operators};

} // namespace tenon::onnx
