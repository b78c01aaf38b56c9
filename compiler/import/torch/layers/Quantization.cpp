// Fake quantization for training, and the operators that PT2E's converted models have.
#include "compiler/import/decompose/Activations.h"
#include "compiler/import/decompose/Quantized.h"
#include "compiler/import/torch/layers/Layers.h"

namespace tenon::torch {
namespace {

using enum Function;
using enum ElementType;

/// The integers that a tensor is rounded to, and what they stand for.
struct Grid {
  Grid(GraphBuilder &graph, Node &node, ElementType zeroType)
      : scale(node.tensorAs(node.has("scales") ? "scales" : "scale", F32)),
        zeroPoint(
            node.tensorAs(node.has("zero_points") ? "zero_points" : "zero_point", zeroType, 0)),
        lowest(node.getFloat("quant_min")), highest(node.getFloat("quant_max")) {
    place(graph, node, node.has("axis") ? "axis" : "");
  }

  /// Makes the scale and the zero point broadcast along the axis that an argument names, if any.
  void place(GraphBuilder &graph, Node &node, StringRef axis) {
    int64_t rank = rankOf(node.self());
    for (Value *value : {&scale, &zeroPoint})
      if (!axis.empty())
        *value = alongAxis(graph, flatten(graph, *value), node.getAxis(axis, rank), rank);
      else if (elementCountOf(*value) == 1)
        *value = graph.reshape(*value, {});
  }

  /// The nearest code, which may lie outside the grid.
  Value round(GraphBuilder &graph, Value x) const {
    return graph.add(graph.map(Round, {graph.mul(x, graph.div(1, scale))}), zeroPoint);
  }

  /// The rounded tensor, which has the gradient of `x` where that is inside the grid; and where.
  std::pair<Value, Value> imitate(GraphBuilder &graph, Value x) const {
    Value codes = round(graph, x), kept = clamp(graph, codes, lowest, highest);
    Value isInside = graph.map(Eq, {codes, kept});
    return {graph.map(Surrogate,
                      {graph.mul(graph.sub(kept, zeroPoint), scale), graph.select(isInside, x, 0)}),
            isInside};
  }

  Value scale, zeroPoint;
  double lowest, highest;
};

Value isOn(GraphBuilder &graph, Node &node, StringRef flag) {
  return graph.map(Ne, {graph.reshape(node.tensorAs(flag, I64, 1), {}), 0});
}

Results imitateIf(GraphBuilder &graph, Node &node, const Grid &grid, StringRef flag) {
  Value x = widen(graph, node.self());
  auto [rounded, isInside] = grid.imitate(graph, x);
  if (!node.has(flag))
    return {rounded, isInside};
  Value condition = isOn(graph, node, flag);
  return {graph.select(condition, rounded, x), graph.select(condition, isInside, 1)};
}

Results importFake(GraphBuilder &graph, Node &node) {
  return imitateIf(graph, node, Grid(graph, node, F32), "fake_quant_enabled");
}

/// Esser et al., "Learned step size quantization".
Results importLearnable(GraphBuilder &graph, Node &node) {
  Grid learnt(graph, node, F32), grid = learnt;
  grid.scale = graph.detach(grid.scale);
  grid.zeroPoint =
      graph.detach(clamp(graph, graph.map(Round, {grid.zeroPoint}), grid.lowest, grid.highest));
  Value x = widen(graph, node.self());
  auto [rounded, isInside] = grid.imitate(graph, x);
  Value slope =
      graph.detach(graph.div(graph.sub(rounded, graph.select(isInside, x, 0)), grid.scale));
  Value drift = graph.sub(graph.mul(learnt.scale, slope),
                          graph.select(isInside, 0, graph.mul(learnt.zeroPoint, grid.scale)));
  return graph.map(
      Surrogate, {rounded, graph.add(rounded, graph.mul(drift, node.getFloat("grad_factor", 1)))});
}

/// The scale and the zero point for which a grid covers 0 and the range from `low` to `high`.
std::pair<Value, Value> fitGrid(GraphBuilder &graph, const Grid &grid, Value low, Value high,
                                bool isSymmetric) {
  constexpr double leastScale = 6.1e-5F;
  double steps = grid.highest - grid.lowest;
  low = graph.convert(graph.map(Min, {low, 0}), F64);
  high = graph.convert(graph.map(Max, {high, 0}), F64);
  Value scale = graph.div(graph.sub(high, low), steps);
  Value isCentered =
      graph.map(And, {graph.map(Lt, {graph.mul(low, high), 0}), double(isSymmetric)});
  scale = graph.select(isCentered,
                       graph.map(Max, {graph.div(low, -std::floor(steps / 2) - 1),
                                       graph.div(high, std::floor(steps / 2))}),
                       scale);
  scale = graph.select(graph.map(Lt, {scale, 0x1p-128}), 0.1, scale);
  Value zeroPoint = graph.select(isCentered, (grid.lowest + grid.highest) / 2,
                                 graph.sub(grid.lowest, graph.div(low, scale)));
  return {
      graph.convert(graph.map(Max, {scale, leastScale}), F32),
      graph.convert(clamp(graph, graph.map(Round, {zeroPoint}), grid.lowest, grid.highest), F32)};
}

Results importObserved(GraphBuilder &graph, Node &node) {
  node.ignore({"ch_axis"});
  bool isPerChannel = node.getFlag("per_row_fake_quant");
  Value x = graph.detach(graph.convert(node.self(), F32));
  SmallVector<int64_t> axes = axisRange(0, rankOf(x));
  if (isPerChannel)
    llvm::erase(axes, node.getAxis("ch_axis", rankOf(x)));
  auto observe = [&](StringRef argument, Function extreme) {
    Value running = node.tensor(argument), measured = graph.reduce(extreme, x, axes);
    if (elementCountOf(running) != elementCountOf(measured))
      return graph.fail("the observer has not seen any data, and so has no shape; call the model "
                        "once before exporting it");
    measured = graph.reshape(measured, shapeOf(running));
    Value moved = graph.add(
        running, graph.mul(graph.sub(measured, running), node.getFloat("averaging_const")));
    return graph.select(isOn(graph, node, "observer_on"),
                        graph.select(graph.map(IsInf, {running}), measured, moved), running);
  };
  Value low = observe("running_min", Min), high = observe("running_max", Max);
  Grid grid(graph, node, F32);
  std::tie(grid.scale, grid.zeroPoint) =
      fitGrid(graph, grid, low, high, node.getFlag("symmetric_quant"));
  Results next{low, high};
  for (auto [argument, value] : {std::pair("scale", grid.scale), {"zero_point", grid.zeroPoint}}) {
    Value old = node.tensor(argument);
    next.push_back(
        graph.select(isOn(graph, node, "fake_quant_on"), graph.reshape(value, shapeOf(old)), old));
  }
  grid.place(graph, node, isPerChannel ? "ch_axis" : "");
  Results results = imitateIf(graph, node, grid, "fake_quant_on");
  if (!node.getName().ends_with("functional"))
    for (auto [argument, item] :
         llvm::zip(std::array{"running_min", "running_max", "scale", "zero_point"}, next))
      node.update(argument, item.value);
  results.append(next);
  return results;
}

//===--- Converted models ---===//

Results importQuantize(GraphBuilder &graph, Node &node) {
  ElementType type = node.getResultType();
  if (!isInteger(type))
    return graph.fail("the codes must be integers");
  Grid grid(graph, node, type);
  Value codes = quantize(graph, graph.mul(widen(graph, node.self()), graph.div(1, grid.scale)),
                         grid.zeroPoint, type);
  bool isNarrowed = grid.highest - grid.lowest + 1 < std::ldexp(1, int(8 * getByteSize(type)));
  return isNarrowed ? clamp(graph, codes, grid.lowest, grid.highest) : codes;
}

Results importDequantize(GraphBuilder &graph, Node &node) {
  if (!isInteger(elementTypeOf(node.self())))
    return graph.fail("the codes must be integers");
  node.ignore({"out_dtype"});
  Grid grid(graph, node, elementTypeOf(node.self()));
  return dequantize(graph, node.self(), grid.scale, grid.zeroPoint);
}

// clang-format off
const Operator operators[] = {
    {"fake_quantize_per_tensor_affine fake_quantize_per_tensor_affine_cachemask "
     "fake_quantize_per_channel_affine fake_quantize_per_channel_affine_cachemask "
     "_fake_quantize_per_tensor_affine_cachemask_tensor_qparams", importFake},
    {"_fake_quantize_learnable_per_tensor_affine _fake_quantize_learnable_per_channel_affine", importLearnable},
    {"fused_moving_avg_obs_fake_quant _fused_moving_avg_obs_fq_helper "
     "_fused_moving_avg_obs_fq_helper_functional", importObserved},
    {"quantized_decomposed.quantize_per_tensor quantized_decomposed.quantize_per_channel", importQuantize},
    {"quantized_decomposed.dequantize_per_tensor quantized_decomposed.dequantize_per_channel", importDequantize},
};
// clang-format on

} // namespace

const Family quantizationFamily{"Quantization", operators};

} // namespace tenon::torch
