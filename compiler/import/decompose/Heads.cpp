// The parts of attention layers around tenon.attention.
#include "compiler/import/decompose/Heads.h"

#include "compiler/import/decompose/Movement.h"

namespace tenon {

using enum Function;

Value splitHeads(GraphBuilder &graph, Value x, const Expr &heads) {
  if (heads.getConstant().value_or(1) < 1)
    return graph.fail("the number of heads is {0} but must be positive", heads);
  return reshapeAxes(graph, x, 2, 1, {heads, floorDiv(graph.extent(x, 2), heads)});
}

Value toHeads(GraphBuilder &graph, Value x, const Expr &heads) {
  return graph.moveAxis(splitHeads(graph, x, heads), 2, 1);
}

Value fromHeads(GraphBuilder &graph, Value x) {
  return mergeAxes(graph, graph.moveAxis(x, 1, 2), 2, 2);
}

Attention startAttention(GraphBuilder &graph, Value query, Value keys, Value values,
                         ElementType type, std::optional<double> scale) {
  Expr batch = graph.unify(graph.extent(query, 0), graph.extent(keys, 0),
                           "the query has a batch of {0} but the keys {1}");
  Expr size = graph.unify(graph.extent(query, 3), graph.extent(keys, 3),
                          "the query has heads of {0} but the keys {1}");
  auto fit = [&](Value x, Value like, const Expr &width, StringRef what) {
    Shape shape{batch, graph.extent(like, 1), graph.extent(like, 2), width};
    return graph.convert(graph.conform(x, typeOf(x).withShape(shape), what), type);
  };
  Attention attention{fit(query, query, size, "the query"), fit(keys, keys, size, "the key"),
                      fit(values, keys, graph.extent(values, 3), "the value")};
  ElementType wide = getComputeType(type);
  Value factor = scale ? graph.scalar(wide, *scale)
                       : graph.div(1, graph.map(Sqrt, {graph.convert(graph.dim(size), wide)}));
  attention.changes.push_back({Mul, 0, {factor}});
  return attention;
}

void capScores(GraphBuilder &graph, Attention &attention, double cap) {
  ElementType type = getComputeType(elementTypeOf(attention.query));
  if (cap > 0)
    attention.changes.append(
        {{Mul, 0, {graph.scalar(type, 1 / cap)}}, {Tanh}, {Mul, 0, {graph.scalar(type, cap)}}});
}

void keepKeysIf(GraphBuilder &graph, Attention &attention, Value condition) {
  attention.changes.push_back(
      {Add, 0, {graph.select(condition, graph.scalar(ElementType::F32, 0), -INFINITY)}});
  attention.blind = Blind::Zero;
}

Value getScores(GraphBuilder &graph, Attention attention, int64_t changes) {
  if (graph.hasFailed())
    return attention.query;
  if (changes >= 0)
    attention = {attention.query, attention.keys, attention.values,
                 llvm::to_vector(ArrayRef(attention.changes).take_front(changes))};
  Value keys = repeat(graph, attention.keys, 1, attention.getGroupSize());
  Value scores = graph.matmul(widen(graph, attention.query), graph.moveAxis(keys, 3, 2));
  return attention.change(graph, scores, 0, 0,
                          [&](Value other) { return graph.convert(other, elementTypeOf(scores)); });
}

Value rotatePairs(GraphBuilder &graph, Value x, Value cosine, Value sine, bool isInterleaved) {
  Expr half = graph.extent(cosine, -1), size = graph.extent(x, -1);
  graph.require(size - 2 * half, "a head of {0} is too small for {1} angles", {size, half});
  int64_t axis = rankOf(x) - 1, step = isInterleaved ? 2 : 1;
  SmallVector<Value> parts = graph.split(x, axis, {2 * half, size - 2 * half});
  Value a = graph.sliceAxis(parts[0], axis, 0, half, step);
  Value b = graph.sliceAxis(parts[0], axis, isInterleaved ? 1 : half, half, step);
  Value first = graph.sub(graph.mul(a, cosine), graph.mul(b, sine));
  Value second = graph.add(graph.mul(a, sine), graph.mul(b, cosine));
  parts[0] = isInterleaved ? mergeAxes(graph, stack(graph, {first, second}, axis + 1), axis, 2)
                           : graph.concat({first, second}, axis);
  return graph.concat(parts, axis);
}

SmallVector<Value> LinearAttention::run(GraphBuilder &graph) const {
  if (graph.hasFailed())
    return {};
  return iterate(graph, graph.extent(query, 1), state, [&](const Expr &step, ValueRange carried) {
    auto at = [&](Value sequence) { return pick(graph, sequence, 1, step); };
    Value next = decay ? graph.mul(carried[0], graph.unsqueeze(at(decay), -1)) : carried[0];
    Value news = graph.unsqueeze(at(value), 2), column = graph.unsqueeze(at(key), -1);
    if (rate)
      news = graph.mul(graph.sub(news, graph.reduce(Add, graph.mul(next, column), 2)),
                       graph.unsqueeze(at(rate), -1));
    next = graph.add(next, graph.mul(column, news));
    return SmallVector<Value>{next, graph.matmul(at(query), next), next};
  });
}

Value LinearAttention::scaleOutput(GraphBuilder &graph, Value output, double scale) const {
  if (scale != 0)
    return graph.mul(output, scale);
  Value depth = graph.convert(graph.dim(graph.extent(key, 3)), elementTypeOf(output));
  return graph.div(output, graph.map(Sqrt, {depth}));
}

} // namespace tenon
