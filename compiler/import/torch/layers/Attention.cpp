// Scaled dot-product attention, and the fused forms of the layers around it.
#include "compiler/import/decompose/Activations.h"
#include "compiler/import/decompose/Heads.h"
#include "compiler/import/decompose/Movement.h"
#include "compiler/import/decompose/Statistics.h"
#include "compiler/import/torch/layers/Layers.h"

namespace tenon::torch {
namespace {

using enum Function;

/// The weights with their heads, for what tenon.attention cannot do with them.
Value getWeights(GraphBuilder &graph, const Attention &attention) {
  Value scores = getScores(graph, attention);
  return graph.hasFailed() ? scores : attention.weigh(graph, scores);
}

Value attendWith(GraphBuilder &graph, const Attention &attention, Value weights) {
  return graph.hasFailed()
             ? weights
             : graph.matmul(weights, repeat(graph, attention.values, 1, attention.getGroupSize()));
}

Results importAttention(GraphBuilder &graph, Node &node) {
  Value operands[] = {node.tensor("query"), node.tensor("key"), node.tensor("value")};
  Value mask = node.optionalTensor("attn_mask");
  bool isGrouped = node.getFlag("enable_gqa", node.getName().contains("flash"));
  if (llvm::any_of(operands, [](Value x) { return rankOf(x) < 2; }))
    return graph.fail("the query, the key and the value need two axes or more");

  // Everything before the heads becomes one batch.
  int64_t rank = std::max({rankOf(operands[0]), rankOf(operands[1]), rankOf(operands[2])});
  auto lift = [&](Value x) {
    return graph.unsqueeze(x, axisRange(0, std::max<int64_t>(rank, 4) - rankOf(x)));
  };
  Shape batch, heads, groups;
  for (auto [position, x] : llvm::enumerate(operands)) {
    x = lift(x);
    if (graph.hasFailed())
      return {};
    batch = graph.broadcastShapes(batch, shapeOf(x).drop_back(3));
    if (position > 0)
      groups = graph.broadcastShapes(groups, graph.extent(x, -3));
    if (position == 0 || !isGrouped)
      heads = graph.broadcastShapes(heads, graph.extent(x, -3));
  }
  auto merge = [&](Value x, const Expr &count) {
    Shape shape = batch;
    shape.append({count, graph.extent(x, -2), graph.extent(x, -1)});
    return mergeAxes(graph, graph.broadcast(x, shape), 0, std::ssize(batch));
  };
  Attention attention =
      startAttention(graph, merge(operands[0], heads[0]), merge(operands[1], groups[0]),
                     merge(operands[2], groups[0]), node.getResultType(),
                     node.has("scale") ? std::optional(node.getFloat("scale")) : std::nullopt);
  if (mask) {
    mask = lift(mask);
    mask = batch.size() == 1 ? mask : merge(mask, graph.extent(mask, -3));
    if (elementTypeOf(mask) == ElementType::Bool)
      keepKeysIf(graph, attention, mask);
    else
      attention.changes.push_back({Add, 0, {mask}});
    attention.blind = Blind::Zero;
  }
  if (node.getFlag("is_causal"))
    attention.last = 0;

  Value y = attention.build(graph);
  Value weights;
  if (double dropout = node.getFloat("dropout_p", 0); dropout > 0) {
    weights = applyDropout(graph, node, getWeights(graph, attention), dropout);
    y = attendWith(graph, attention, weights);
  }
  auto finish = [&](Value x) {
    return graph.squeeze(reshapeAxes(graph, x, 0, 1, batch), axisRange(0, 4 - rank));
  };
  if (!node.isResultUsed(1) || graph.hasFailed())
    return finish(y);
  if (!node.getName().contains("flash"))
    return {finish(y), finish(weights ? weights : getWeights(graph, attention))};
  Value sums = graph.squeeze(finish(logSumExp(graph, getScores(graph, attention), -1)), -1);
  return {finish(y), graph.detach(graph.select(graph.map(Eq, {sums, -INFINITY}), 0, sums))};
}

/// nn.MultiheadAttention on [batch, sequence, features]. Gives its result and its weights.
std::pair<Value, Value> attendWithHeads(GraphBuilder &graph, Node &node, ArrayRef<Value> inputs,
                                        int64_t heads) {
  int64_t width = node.getInt("embed_dim");
  Value weight = node.tensor("qkv_weight", 2), bias = node.tensor("qkv_bias", 1);
  SmallVector<Value> weights = graph.split(weight, 0, Shape(3, width)),
                     biases = graph.split(bias, 0, Shape(3, width)), parts;
  for (auto [x, ownWeight, ownBias] : llvm::zip(inputs, weights, biases))
    parts.push_back(toHeads(graph, applyLinear(graph, x, ownWeight, ownBias), heads));
  Attention attention =
      startAttention(graph, parts[0], parts[1], parts[2], node.getResultType(), std::nullopt);
  bool hidesKeys = node.getInt("mask_type", 0) == 1;
  if (Value mask = node.optionalTensor("mask")) {
    mask = graph.map(Eq, {mask, 0});
    keepKeysIf(graph, attention,
               hidesKeys && rankOf(mask) == 2 ? graph.unsqueeze(mask, {1, 2}) : mask);
  }
  Value y = attention.build(graph),
        all = node.isResultUsed(1) ? getWeights(graph, attention) : Value();
  y = fromHeads(graph, all ? attendWith(graph, attention, all) : y);
  return {applyLinear(graph, y, node.tensor("proj_weight"), node.tensor("proj_bias")), all};
}

Results importMultiHeadAttention(GraphBuilder &graph, Node &node) {
  node.ignore({"need_weights"});
  auto [y, weights] = attendWithHeads(
      graph, node, {node.tensor("query", 3), node.tensor("key", 3), node.tensor("value", 3)},
      node.getInt("num_head"));
  bool isAveraged = node.getFlag("average_attn_weights", true);
  return {y, weights && isAveraged ? graph.squeeze(mean(graph, weights, 1), 1) : weights};
}

Results importEncoderLayer(GraphBuilder &graph, Node &node) {
  bool isNormFirst = node.getFlag("norm_first");
  auto addLayer = [&](Value x, StringRef number, llvm::function_ref<Value(Value)> layer) {
    auto normalize = [&](Value y) {
      y = graph.normalize(y, 2, node.getFloat("eps"), /*centered=*/true);
      y = graph.mul(y, node.tensor(("norm_weight_" + number).str()));
      return graph.add(y, node.tensor(("norm_bias_" + number).str()));
    };
    return isNormFirst ? graph.add(x, layer(normalize(x))) : normalize(graph.add(x, layer(x)));
  };
  Value attended = addLayer(node.tensor("src", 3), "1", [&](Value x) {
    return attendWithHeads(graph, node, {x, x, x}, node.getInt("num_heads")).first;
  });
  return addLayer(attended, "2", [&](Value x) {
    x = applyLinear(graph, x, node.tensor("ffn_weight_1"), node.tensor("ffn_bias_1"));
    x = node.getFlag("use_gelu") ? gelu(graph, x, /*approximateWithTanh=*/false) : relu(graph, x);
    return applyLinear(graph, x, node.tensor("ffn_weight_2"), node.tensor("ffn_bias_2"));
  });
}

// clang-format off
const Operator operators[] = {
    {"scaled_dot_product_attention _scaled_dot_product_attention_math "
     "_scaled_dot_product_flash_attention_for_cpu", importAttention, Aliasing::None,
     "With dropout, all of its weights are in memory at once."},
    {"_native_multi_head_attention",   importMultiHeadAttention},
    {"_transformer_encoder_layer_fwd", importEncoderLayer},
};
// clang-format on

} // namespace

const Family attentionFamily{"Attention", operators};

} // namespace tenon::torch
