// Scaled dot-product attention, linear attention and rotary position embedding.
#include "compiler/import/decompose/Heads.h"
#include "compiler/import/decompose/Movement.h"
#include "compiler/import/onnx/Operators.h"

namespace tenon::onnx {
namespace {

using enum Function;

/// Input `index` as [batch, heads, sequence, size].
Value getHeads(GraphBuilder &graph, Node &node, size_t index, StringRef headCount) {
  if (rankOf(node.input(0)) != 3)
    return node.input(index, 4);
  return toHeads(graph, node.input(index, 3), node.getInt(headCount));
}

/// The mask, and the window unless only the data says where the queries stand in it.
void addMasks(GraphBuilder &graph, Node &node, Attention &attention) {
  Expr queryCount = graph.extent(attention.query, 2), keyCount = graph.extent(attention.keys, 2);
  auto keepIf = [&](Value condition) { keepKeysIf(graph, attention, condition); };
  if (node.hasInput(3)) {
    Value mask = node.input(3);
    bool isBool = elementTypeOf(mask) == ElementType::Bool;
    // From opset 24 on, the keys past the end of a short mask are hidden.
    if (node.getOpset() >= 24)
      mask = padAxis(graph, mask, -1, 0, keyCount - graph.extent(mask, -1), isBool ? 0 : -INFINITY);
    isBool ? keepIf(mask) : attention.changes.push_back({Add, 0, {mask}});
    attention.blind = Blind::Zero;
  }

  std::optional<Expr> first, last;
  if (int64_t left = node.getInt("left_window_size", -1); left >= 0)
    first = -std::min<int64_t>(left, INT32_MAX);
  if (int64_t right = node.getInt("right_window_size", -1); node.getFlag("is_causal") || right >= 0)
    last = node.getFlag("is_causal") ? 0 : std::min<int64_t>(right, INT32_MAX);
  // The queries follow the past, or are the last of what a cache of fixed size holds.
  Expr past = node.hasInput(4) ? graph.extent(node.input(4), 2) : 0;
  if (!node.hasInput(6)) {
    attention.first = first ? std::optional(*first + past) : std::nullopt;
    attention.last = last ? std::optional(*last + past) : std::nullopt;
    if (first && !provablyLessEqual(queryCount + *attention.first, keyCount))
      attention.blind = Blind::Zero;
    return;
  }
  Value filled = alongAxis(graph, node.input(6, 1), 0, 4), keys = graph.iota(keyCount, 0);
  auto getEdges = [&](const Expr &end) {
    return graph.add(graph.add(positionsAlong(graph, queryCount, 2, 4), filled),
                     graph.dim(past - queryCount + end));
  };
  keepIf(graph.map(Lt, {keys, filled}));
  if (first)
    keepIf(graph.map(Ge, {keys, getEdges(*first)}));
  if (last)
    keepIf(graph.map(Le, {keys, getEdges(*last)}));
}

Results importAttention(GraphBuilder &graph, Node &node) {
  node.ignore({"q_num_heads", "kv_num_heads"}); // inputs of rank 4 have their own
  ElementType type = elementTypeOf(node.input(0));
  auto withPast = [&](size_t index, size_t past) {
    Value heads = getHeads(graph, node, index, "kv_num_heads");
    return node.hasInput(past) ? graph.concat({node.input(past), heads}, 2) : heads;
  };
  Value query = getHeads(graph, node, 0, "q_num_heads"), key = withPast(1, 4),
        value = withPast(2, 5);
  ElementType common = promote(type, elementTypeOf(value)),
              precision = node.getElementType("softmax_precision", type);
  if (getComputeType(promote(precision, common)) != getComputeType(common))
    common = promote(precision, common);
  Attention attention = startAttention(
      graph, query, key, value, common,
      node.hasAttribute("scale") ? std::optional(node.getFloat("scale")) : std::nullopt);
  capScores(graph, attention, node.getFloat("softcap", 0));
  auto capped = int64_t(attention.changes.size());
  addMasks(graph, node, attention);
  Value result = graph.convert(attention.build(graph), type);
  int64_t stage = node.getInt("qk_matmul_output_mode", 0);
  if (stage < 0 || stage > 3)
    return graph.fail("qk_matmul_output_mode is {0} but must be 0 to 3", stage);
  if (graph.hasFailed())
    return result;
  if (rankOf(node.input(0)) == 3)
    result = fromHeads(graph, result);
  Value scores = getScores(graph, attention, stage == 0 ? 1 : stage == 1 ? capped : -1);
  return {result, key, value,
          graph.convert(stage == 3 ? attention.weigh(graph, scores) : scores, type)};
}

Results importLinearAttention(GraphBuilder &graph, Node &node) {
  node.ignore({"chunk_size"});
  StringRef rule = node.getChoice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  int64_t queryHeads = node.getInt("q_num_heads"), keyHeads = node.getInt("kv_num_heads");
  int64_t stateHeads = node.getInt("v_num_heads", 0) ? node.getInt("v_num_heads") : keyHeads;
  int64_t heads = std::max(queryHeads, stateHeads);
  if (std::min({queryHeads, keyHeads, stateHeads}) < 1 || heads % queryHeads ||
      heads % stateHeads || stateHeads % keyHeads)
    return graph.fail(
        "the numbers of heads must be positive, and multiples of those that they share");
  auto read = [&](size_t index, int64_t count) {
    return splitHeads(graph, widen(graph, node.input(index, 3)), count);
  };
  Value query = repeat(graph, read(0, queryHeads), 2, heads / queryHeads);
  Value key = repeat(graph, read(1, keyHeads), 2, stateHeads / keyHeads),
        value = read(2, stateHeads);
  Value decay = rule.contains("gated") ? graph.map(Exp, {read(4, stateHeads)}) : Value();
  Value rate =
      rule.contains("delta") ? graph.unsqueeze(widen(graph, node.input(5, 3)), -1) : Value();
  Expr batch = graph.extent(query, 0), depth = graph.extent(key, 3);
  Value start =
      graph.splat(elementTypeOf(query), {batch, stateHeads, depth, graph.extent(value, 3)}, 0);
  if (node.hasInput(3))
    start = graph.conform(widen(graph, node.input(3)), typeOf(start), "past_state");
  query = reshapeAxes(graph, query, 2, 1, {stateHeads, heads / stateHeads});
  LinearAttention attention{query, key, value, decay, rate, start};
  SmallVector<Value> results = attention.run(graph);
  if (graph.hasFailed())
    return query;
  Value output = attention.scaleOutput(
      graph, mergeAxes(graph, graph.moveAxis(results[1], 0, 1), 2, 3), node.getFloat("scale", 0));
  ElementType stateType = elementTypeOf(node.input(node.hasInput(3) ? 3 : 0));
  return {graph.convert(output, elementTypeOf(node.input(0))), graph.convert(results[0], stateType),
          graph.convert(graph.moveAxis(results[2], 0, 1), stateType)};
}

Results importRotaryEmbedding(GraphBuilder &graph, Node &node) {
  node.ignore({"num_heads"});
  bool isFlat = rankOf(node.input(0)) == 3, isInterleaved = node.getFlag("interleaved");
  Value x = isFlat ? splitHeads(graph, node.input(0), node.getInt("num_heads")) : node.input(0, 4);
  Expr size = graph.extent(x, 3), rotated = node.getInt("rotary_embedding_dim", 0);
  if (rotated == 0)
    rotated = size;
  Expr half = floorDiv(rotated, 2);
  auto getTable = [&](size_t index) {
    Value table = node.hasInput(3) ? graph.take(node.input(index, 2), node.input(3, 2), 0)
                                   : node.input(index, 3);
    graph.require(graph.extent(table, 2) - half, "the caches need {0} angles for each position",
                  half);
    return graph.unsqueeze(graph.sliceAxis(table, 2, 0, half), isFlat ? 2 : 1);
  };
  Value cosine = getTable(1), sine = getTable(2);
  graph.unify(rotated, 2 * half, "an odd number of elements, {0}, cannot be turned in pairs");
  return graph.reshape(rotatePairs(graph, x, cosine, sine, isInterleaved), shapeOf(node.input(0)));
}

// clang-format off
const Operator operators[] = {
    {"Attention",       {23, 23},  {3, 6}, importAttention},
    {"Attention",       since(24), {3, 7}, importAttention},
    {"LinearAttention", since(27), {3, 6}, importLinearAttention},
    {"RotaryEmbedding", since(23), {3, 4}, importRotaryEmbedding},
};
// clang-format on

} // namespace

const Family attentionFamily{"Attention", operators};

} // namespace tenon::onnx
