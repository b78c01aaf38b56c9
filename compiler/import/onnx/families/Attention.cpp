// Scaled dot-product attention, linear attention and rotary position embedding.
#include "compiler/import/decompose/Movement.h"
#include "compiler/import/onnx/Operators.h"

namespace tenon::onnx {
namespace {

using enum Function;

/// [batch, sequence, heads * size] as [batch, sequence, heads, size].
Value splitHeads(GraphBuilder &graph, Value x, int64_t heads) {
  return reshapeAxes(graph, x, 2, 1, {heads, floorDiv(graph.extent(x, 2), heads)});
}

/// Input `index` as [batch, heads, sequence, size].
Value getHeads(GraphBuilder &graph, Node &node, size_t index, StringRef headCount) {
  if (rankOf(node.input(0)) != 3)
    return node.input(index, 4);
  return graph.moveAxis(splitHeads(graph, node.input(index, 3), node.getInt(headCount)), 2, 1);
}

/// Several query heads may share a head of `rhs`. Their rows are stacked, so that it is read once.
Value multiplyByGroup(GraphBuilder &graph, Value lhs, Value rhs) {
  Expr heads = graph.extent(lhs, 1), rows = graph.extent(lhs, 2), groups = graph.extent(rhs, 1);
  if (heads == groups)
    return graph.matmul(lhs, rhs);
  graph.unify(floorMod(heads, groups), 0, "the query heads must be a multiple of the key heads");
  lhs = reshapeAxes(graph, lhs, 1, 2, {groups, floorDiv(heads, groups) * rows});
  return reshapeAxes(graph, graph.matmul(lhs, rhs), 1, 2, {heads, rows});
}

/// What is added to the scores: minus infinity for each key that a query does not see. Null for
/// none.
Value getBias(GraphBuilder &graph, Node &node, Value scores) {
  ElementType type = elementTypeOf(scores);
  Expr queryCount = graph.extent(scores, 2), keyCount = graph.extent(scores, 3);
  Value keys = graph.iota(keyCount, 0), bias;
  auto keepIf = [&](Value condition) {
    bias = graph.select(condition, bias ? bias : graph.scalar(type, 0), -INFINITY);
  };
  if (node.hasInput(3)) {
    Value mask = node.input(3);
    elementTypeOf(mask) == ElementType::Bool ? keepIf(mask)
                                             : void(bias = graph.convert(mask, type));
    // From opset 24 on, the keys past the end of a short mask are hidden.
    if (node.getOpset() >= 24)
      bias = padAxis(graph, bias, -1, 0, keyCount - graph.extent(bias, -1), -INFINITY);
  }
  // The queries follow the past, or are the last of what a cache of fixed size holds.
  Value queries = positionsAlong(graph, queryCount, 2, 4);
  if (node.hasInput(4))
    queries = graph.add(queries, graph.dim(graph.extent(node.input(4), 2)));
  if (node.hasInput(6)) {
    Value filled = alongAxis(graph, node.input(6, 1), 0, 4);
    queries = graph.add(queries, graph.sub(filled, graph.dim(queryCount)));
    keepIf(graph.map(Lt, {keys, filled}));
  }
  if (node.getFlag("is_causal"))
    keepIf(graph.map(Le, {keys, queries}));
  if (int64_t left = node.getInt("left_window_size", -1); left >= 0)
    keepIf(graph.map(Le, {graph.sub(queries, keys), graph.dim(left)}));
  if (int64_t right = node.getInt("right_window_size", -1); right >= 0)
    keepIf(graph.map(Le, {graph.sub(keys, queries), graph.dim(right)}));
  return bias ? graph.broadcast(bias, shapeOf(scores)) : bias;
}

Results importAttention(GraphBuilder &graph, Node &node) {
  node.ignore({"q_num_heads", "kv_num_heads"}); // inputs of rank 4 have their own
  ElementType type = elementTypeOf(node.input(0));
  Value query = getHeads(graph, node, 0, "q_num_heads");
  auto withPast = [&](size_t index, size_t past) {
    Value heads = getHeads(graph, node, index, "kv_num_heads");
    return node.hasInput(past) ? graph.concat({node.input(past), heads}, 2) : heads;
  };
  Value key = withPast(1, 4), value = withPast(2, 5);

  Value scores = multiplyByGroup(graph, widen(graph, query), graph.moveAxis(key, 3, 2));
  if (node.hasAttribute("scale"))
    scores = graph.mul(scores, node.getFloat("scale"));
  else
    scores = graph.mul(
        scores, graph.div(1, graph.map(Sqrt, {graph.convert(graph.dim(graph.extent(query, 3)),
                                                            elementTypeOf(scores))})));
  Value capped = scores;
  if (double cap = node.getFloat("softcap", 0); cap > 0)
    capped = graph.mul(graph.map(Tanh, {graph.div(scores, cap)}), cap);
  Value bias = getBias(graph, node, scores), masked = bias ? graph.add(capped, bias) : capped;
  ElementType precision =
      promote(node.getElementType("softmax_precision", type), elementTypeOf(scores));
  // A query that sees no key gives zeros.
  Value isBlind = bias ? graph.map(Eq, {graph.reduce(Max, bias, -1), -INFINITY}) : Value();
  auto unlessBlind = [&](Value x) { return isBlind ? graph.select(isBlind, 0, x) : x; };
  Value weights = unlessBlind(graph.convert(
      graph.softmax(graph.convert(unlessBlind(masked), precision), -1), elementTypeOf(scores)));
  Value result = graph.convert(multiplyByGroup(graph, weights, value), type);
  if (rankOf(node.input(0)) == 3)
    result = mergeAxes(graph, graph.moveAxis(result, 1, 2), 2, 2);

  std::array stages{scores, capped, masked, weights};
  int64_t stage = node.getInt("qk_matmul_output_mode", 0);
  if (stage < 0 || stage >= std::ssize(stages))
    return graph.fail("qk_matmul_output_mode is {0} but must be 0 to 3", stage);
  return {result, key, value, graph.convert(stages[stage], type)};
}

/// A recurrence over the tokens, whose state is a matrix for each head.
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
  if (graph.hasFailed())
    return query;
  SmallVector<Value> results =
      iterate(graph, graph.extent(query, 1), start, [&](const Expr &step, ValueRange carried) {
        auto at = [&](Value sequence) { return pick(graph, sequence, 1, step); };
        Value state = decay ? graph.mul(carried[0], graph.unsqueeze(at(decay), -1)) : carried[0];
        Value news = graph.unsqueeze(at(value), 2), column = graph.unsqueeze(at(key), -1);
        if (rate)
          news = graph.mul(graph.sub(news, graph.reduce(Add, graph.mul(state, column), 2)),
                           graph.unsqueeze(at(rate), -1));
        state = graph.add(state, graph.mul(column, news));
        return SmallVector<Value>{state, graph.matmul(at(query), state), state};
      });
  if (graph.hasFailed())
    return query;
  Value output = mergeAxes(graph, graph.moveAxis(results[1], 0, 1), 2, 3);
  double scale = node.getFloat("scale", 0);
  output = scale != 0 ? graph.mul(output, scale)
                      : graph.div(output, graph.map(Sqrt, {graph.convert(graph.dim(depth),
                                                                         elementTypeOf(output))}));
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
  SmallVector<Value> parts = graph.split(x, 3, {2 * half, size - rotated});
  int64_t step = isInterleaved ? 2 : 1;
  Value a = graph.sliceAxis(parts[0], 3, 0, half, step);
  Value b = graph.sliceAxis(parts[0], 3, isInterleaved ? 1 : half, half, step);
  Value first = graph.sub(graph.mul(a, cosine), graph.mul(b, sine));
  Value second = graph.add(graph.mul(a, sine), graph.mul(b, cosine));
  parts[0] = isInterleaved ? mergeAxes(graph, stack(graph, {first, second}, 4), 3, 2)
                           : graph.concat({first, second}, 3);
  return graph.reshape(graph.concat(parts, 3), shapeOf(node.input(0)));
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
