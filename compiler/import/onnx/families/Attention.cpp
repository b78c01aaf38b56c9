// Scaled dot-product attention and rotary position embedding.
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

Value maskScores(GraphBuilder &graph, Node &node, Value scores) {
  Expr keyCount = graph.extent(scores, 3);
  Value keys = graph.iota(keyCount, 0);
  auto keepIf = [&](Value condition) { scores = graph.select(condition, scores, -INFINITY); };
  if (node.hasInput(3)) {
    Value mask = node.input(3);
    bool isBool = elementTypeOf(mask) == ElementType::Bool;
    // From opset 24 on, the keys past the end of a short mask are hidden.
    if (node.getOpset() >= 24)
      mask = padAxis(graph, mask, -1, 0, keyCount - graph.extent(mask, -1), isBool ? 0 : -INFINITY);
    mask = graph.broadcast(mask, shapeOf(scores));
    if (isBool)
      keepIf(mask);
    else
      scores = graph.add(scores, graph.convert(mask, elementTypeOf(scores)));
  }
  if (node.getFlag("is_causal")) {
    Value queries = positionsAlong(graph, graph.extent(scores, 2), 2, 4);
    if (node.hasInput(4))
      queries = graph.add(queries, graph.dim(graph.extent(node.input(4), 2)));
    keepIf(graph.map(Le, {keys, queries}));
  }
  if (node.hasInput(6))
    keepIf(graph.map(Lt, {keys, alongAxis(graph, node.input(6, 1), 0, 4)}));
  return scores;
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
  Value masked = maskScores(graph, node, scores), capped = masked;
  if (double cap = node.getFloat("softcap", 0); cap > 0)
    capped = graph.mul(graph.map(Tanh, {graph.div(masked, cap)}), cap);
  ElementType precision =
      promote(node.getElementType("softmax_precision", type), elementTypeOf(scores));
  Value weights =
      graph.convert(graph.softmax(graph.convert(capped, precision), -1), elementTypeOf(scores));
  Value result = graph.convert(multiplyByGroup(graph, weights, value), type);
  if (rankOf(node.input(0)) == 3)
    result = mergeAxes(graph, graph.moveAxis(result, 1, 2), 2, 2);

  std::array stages{scores, masked, capped, weights};
  int64_t stage = node.getInt("qk_matmul_output_mode", 0);
  if (stage < 0 || stage >= std::ssize(stages))
    return graph.fail("qk_matmul_output_mode is {0} but must be 0 to 3", stage);
  return {result, key, value, graph.convert(stages[stage], type)};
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
    {"RotaryEmbedding", since(23), {3, 4}, importRotaryEmbedding},
};
// clang-format on

} // namespace

const Family attentionFamily{"Attention", operators};

} // namespace tenon::onnx
