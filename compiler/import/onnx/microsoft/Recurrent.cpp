// Layers that carry a state from token to token.
#include "compiler/import/decompose/Activations.h"
#include "compiler/import/decompose/Heads.h"
#include "compiler/import/decompose/Movement.h"
#include "compiler/import/onnx/microsoft/Families.h"

namespace tenon::onnx::microsoft {
namespace {

using enum Function;

Results importCausalConv(GraphBuilder &graph, Node &node) {
  refuseGpuAttributes(graph, node,
                      {"state_window", "state_update_capacity", "state_length",
                       "input_channel_offset", "input_channels"});
  bool isChannelsLast = node.getFlag("channels_last");
  int64_t stateLayout = node.getInt("state_channels_last", -1);
  if (node.getInt("ndim", 1) != 1 || (stateLayout >= 0 && (stateLayout != 0) != isChannelsLast))
    return graph.fail("it needs an ndim of 1, and a state with the layout of the input");
  if (!isChannelsLast)
    return importAs(graph, node, "CausalConvWithState");
  // There may be several axes of channels.
  Shape channels(shapeOf(node.input(0)).drop_front(std::min<int64_t>(rankOf(node.input(0)), 2)));
  auto read = [&](size_t index) {
    return graph.moveAxis(mergeAxes(graph, node.input(index), 2, std::ssize(channels)), 2, 1);
  };
  Value x = read(0);
  Results results = convolveCausally(graph, node, x, node.hasInput(3) ? read(3) : Value());
  for (Item &result : results)
    result = reshapeAxes(graph, graph.moveAxis(result.tensor, 1, 2), 2, 1, channels);
  return results;
}

Results importLinearAttention(GraphBuilder &graph, Node &node) {
  refuseGpuAttributes(graph, node, {"state_window"});
  Results results = importAs(graph, node, "LinearAttention");
  results.truncate(std::min<size_t>(results.size(), 2));
  return results;
}

Results importLinearAttentionGate(GraphBuilder &graph, Node &node) {
  Value x = node.input(0);
  Value decay = softplus(graph, addInput(graph, node, widen(graph, x), 1));
  decay = graph.mul(decay, graph.broadcast(node.input(2, 1), shapeOf(x)));
  Results results = graph.convert(decay, elementTypeOf(x));
  if (node.hasInput(3))
    results.push_back(graph.map(Sigmoid, {node.input(3)}));
  return results;
}

/// The tokens of several sequences on one axis, or on two if the sequences are equally long.
class Packing {
public:
  /// `offsets` has where each sequence starts and where the last ends; or is null.
  Packing(GraphBuilder &graph, ShapeRef tokens, const Expr &batch, Value offsets)
      : graph(graph), tokens(tokens), batch(batch) {
    Expr total = product(tokens);
    if (!offsets) {
      length = tokens.size() == 2 ? tokens[1] : floorDiv(total, max(batch, 1));
      return;
    }
    offsets = graph.convert(offsets, ElementType::I64);
    starts = graph.unsqueeze(graph.sliceAxis(offsets, 0, 0, batch), 1);
    ends = graph.unsqueeze(graph.sliceAxis(offsets, 0, 1, batch), 1);
    length = graph.size(reduceAll(graph, Max, graph.sub(ends, starts)), total, "longest");
  }

  /// As [batch, length, extents...], with `padding` behind the shorter sequences.
  Value unpack(Value x, ShapeRef extents, double padding = 0) const {
    Shape shape = starts ? Shape{product(tokens)} : Shape{batch, length};
    llvm::append_range(shape, extents);
    x = graph.reshape(x, shape);
    if (!starts)
      return x;
    Value rows = graph.add(starts, graph.iota(length, 0));
    Value isToken = graph.map(Lt, {rows, ends});
    return graph.select(graph.unsqueeze(isToken, axisRange(2, 2 + std::ssize(extents))),
                        graph.take(x, graph.select(isToken, rows, 0), 0), padding);
  }

  /// The inverse.
  Value pack(Value x) const {
    if (starts) {
      // Each sequence that ends before a token moves it on by its padding.
      Value rows = graph.iota(product(tokens), 0);
      Value padding = graph.sub(graph.dim(length), graph.sub(ends, starts));
      Value moves = graph.reduce(Add, graph.select(graph.map(Le, {ends, rows}), padding, 0), 0);
      x = graph.take(mergeAxes(graph, x, 0, 2), graph.add(rows, moves), 0);
    }
    return reshapeAxes(graph, x, 0, 2, tokens);
  }

private:
  GraphBuilder &graph;
  Shape tokens;
  Expr batch, length;
  Value starts, ends; ///< [batch, 1], or null
};

/// The logarithm of the decay, as [tokens..., heads, 1 or depth].
Value readDecay(GraphBuilder &graph, Node &node, int64_t tokenRank) {
  StringRef gate =
      node.getChoice("gate_activation", {"none", "softplus", "qwen", "sigmoid", "kda"});
  Value decay = widen(graph, node.input(4));
  if (rankOf(decay) == tokenRank + 1)
    decay = graph.unsqueeze(decay, -1);
  if (gate == "none")
    return decay;
  Expr heads = graph.extent(decay, -2);
  decay = graph.add(decay, reshapeInferring(graph, node.input(8), {heads, -1}));
  Value speed = graph.map(Exp, {graph.reshape(node.input(7), {heads, 1})});
  if (gate == "softplus" || gate == "qwen")
    return graph.map(Neg, {graph.mul(softplus(graph, decay), speed)});
  return graph.mul(graph.map(Sigmoid, {graph.mul(decay, speed)}),
                   node.getFloat("gate_lower_bound", -5));
}

Results importGatedDeltaNet(GraphBuilder &graph, Node &node) {
  node.ignore({"chunk_size", "gate_activation", "gate_lower_bound", "beta_activation"});
  if (node.getInt("state_update_capacity", 0) != 0)
    return graph.fail("it cannot record updates; export it with a state_update_capacity of 0");
  StringRef rule = node.getChoice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  Value first = widen(graph, node.input(0));
  bool isJoined = !node.hasInput(1);
  int64_t tokenRank = rankOf(first) - (isJoined ? 1 : 2);
  Value offsets = node.hasInput(3) ? node.input(3, 1) : Value();
  if (tokenRank != 1 && (tokenRank != 2 || offsets))
    return graph.fail("the tokens must lie on one axis, or on two without cu_seqlens");
  // The state is [batch, heads, width, depth].
  Expr heads = isJoined ? graph.extent(node.input(6, 4), 1) : graph.extent(node.input(2), -2);
  Expr width = isJoined ? graph.extent(node.input(6), 2) : graph.extent(node.input(2), -1);
  Expr depth = graph.extent(isJoined ? node.input(6) : first, -1);
  if (graph.hasFailed() || depth == 0)
    return graph.fail("the keys are empty");
  Expr keyHeads = isJoined ? floorDiv(graph.extent(first, -1) - heads * width, 2 * depth)
                           : graph.extent(first, -2);
  if (keyHeads.getConstant().value_or(1) < 1)
    return graph.fail("the keys have no heads");
  SmallVector<Value> parts =
      isJoined
          ? graph.split(first, tokenRank, {keyHeads * depth, keyHeads * depth, heads * width})
          : SmallVector<Value>{first, widen(graph, node.input(1)), widen(graph, node.input(2))};
  Expr batch = offsets          ? max(graph.extent(offsets, 0) - 1, 0)
               : tokenRank == 2 ? graph.extent(first, 0)
                                : graph.extent(node.input(6, 4), 0);
  Packing packing(graph, shapeOf(first).take_front(tokenRank), batch, offsets);
  bool isNormalized = node.getFlag("qk_l2_norm");
  auto readKeys = [&](Value x) {
    x = packing.unpack(x, {keyHeads, depth});
    if (isNormalized) {
      Value squares = graph.add(graph.reduce(Add, graph.mul(x, x), 3), 1e-12);
      x = graph.div(x, graph.map(Sqrt, {squares}));
    }
    return repeat(graph, x, 2, floorDiv(heads, keyHeads));
  };
  LinearAttention attention{graph.unsqueeze(readKeys(parts[0]), 3), readKeys(parts[1]),
                            packing.unpack(parts[2], {heads, width})};
  if (rule.contains("gated")) {
    Value decay = graph.map(Exp, {readDecay(graph, node, tokenRank)});
    attention.decay = packing.unpack(decay, {heads, graph.extent(decay, -1)}, 1);
  }
  if (rule.contains("delta")) {
    Value rate = widen(graph, node.input(5));
    if (node.getChoice("beta_activation", {"none", "sigmoid"}) == "sigmoid")
      rate = graph.map(Sigmoid, {rate});
    attention.rate = packing.unpack(rate, {heads, 1});
  }
  Value state = graph.splat(elementTypeOf(first), {batch, heads, width, depth}, 0);
  if (node.hasInput(6))
    state = graph.conform(node.input(6), typeOf(state), "initial_state");
  attention.state = graph.moveAxis(state, 3, 2);
  SmallVector<Value> results = attention.run(graph);
  if (graph.hasFailed())
    return first;
  Value output = packing.pack(graph.squeeze(graph.moveAxis(results[1], 0, 1), 3));
  output = attention.scaleOutput(graph, output, node.getFloat("scale", 0));
  return {graph.convert(output, elementTypeOf(node.input(0))), graph.moveAxis(results[0], 3, 2)};
}

// clang-format off
const Operator operators[] = {
    {"CausalConvWithState", 1, {2, 4},  importCausalConv},
    {"DynamicQuantizeLSTM", 1, 12,      importQuantizedLSTM},
    {"GatedDeltaNet",       1, {1, 11}, importGatedDeltaNet, "No `state_update`."},
    {"LinearAttention",     1, {3, 6},  importLinearAttention},
    {"LinearAttentionGate", 1, {3, 4},  importLinearAttentionGate},
};
// clang-format on

} // namespace

const Family recurrentFamily{"Recurrent layers", operators};

} // namespace tenon::onnx::microsoft
