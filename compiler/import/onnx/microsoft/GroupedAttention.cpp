// GroupQueryAttention: the attention of a language model, with its rotation and its cache.
#include "compiler/import/decompose/Heads.h"
#include "compiler/import/onnx/microsoft/Families.h"

namespace tenon::onnx::microsoft {
namespace {

using enum Function;

enum Input : uint8_t {
  Query,
  NewKey,
  NewValue,
  PastKey,
  PastValue,
  LastPositions,
  TotalLength,
  Cosines,
  Sines,
  PositionIds,
  Bias,
  Sinks,
  KeyScale,
  ValueScale,
  QueryNorm,
  KeyNorm,
  QueryCounts,
};

/// Each sequence of the batch has a length of its own, which is data. Tensors of positions are i32,
/// and broadcast to [batch, heads, tokens, size] or to the scores.
class GroupedAttention {
public:
  GroupedAttention(GraphBuilder &graph, Node &node) : graph(graph), node(node) {}

  Results import();

private:
  Value getNumber(const Expr &value) { return graph.convert(graph.dim(value), ElementType::I32); }
  Value countAlong(const Expr &count, int64_t axis) {
    return graph.convert(positionsAlong(graph, count, axis, 4), ElementType::I32);
  }
  Value getForEachSequence(Input input) {
    return graph.convert(graph.reshape(node.input(input), {batch, 1, 1, 1}), ElementType::I32);
  }

  std::array<Value, 3> readProjections();
  Value rotate(Value x);
  Expr getTotalLength();
  void requireEqualLengths();
  Value getOldest(Value length);
  Value layOut(Value past, Value news, Value oldest, const Expr &rows);
  Value readScale(size_t side, Value news);
  void addBias(Attention &attention);
  void addMask(Attention &attention);
  void addSinks(Attention &attention);

  GraphBuilder &graph;
  Node &node;
  Expr batch, queryCount, pastCount;
  /// For each sequence: its length after this call, the position of its first query, and the
  /// position after the last that goes into the cache.
  Value lengths, starts, ends;
  /// How many keys a query sees; or -1.
  int64_t window = -1;
  /// Whether the cache drops old positions, and then the position in the first row of the past.
  bool isSliding = false;
  Value oldestOfPast;
  /// Whether the new keys go behind the whole past, for every sequence.
  bool isAppending = false;
  bool hasSinks = false;
};

std::array<Value, 3> GroupedAttention::readProjections() {
  int64_t heads = node.getInt("num_heads"), groups = node.getInt("kv_num_heads");
  if (std::min(heads, groups) < 1 || std::max(heads, groups) > INT32_MAX) {
    Value placeholder = graph.fail("num_heads and kv_num_heads must be positive");
    return {placeholder, placeholder, placeholder};
  }
  if (node.hasInput(NewKey))
    return {toHeads(graph, node.input(Query, 3), heads),
            toHeads(graph, node.input(NewKey, 3), groups),
            toHeads(graph, node.input(NewValue, 3), groups)};
  SmallVector<Value> parts = graph.split(toHeads(graph, node.input(Query, 3), heads + 2 * groups),
                                         1, {heads, groups, groups});
  return {parts[0], parts[1], parts[2]};
}

Value GroupedAttention::rotate(Value x) {
  Value steps = countAlong(queryCount, 2), positions = graph.add(starts, steps);
  if (node.hasInput(PositionIds)) {
    Value given = graph.convert(node.input(PositionIds, 2), ElementType::I32);
    Value first = graph.sliceAxis(flatten(graph, given), 0, 0, min(elementCountOf(given), 1));
    positions = graph.unsqueeze(graph.broadcast(given, {batch, queryCount}), {1, 3});
    // A prompt counts on from the very first of them.
    Value isPrompt = graph.map(Eq, {node.scalarInput(TotalLength), getNumber(queryCount)});
    if (!node.hasInput(QueryCounts))
      positions = graph.select(isPrompt, graph.add(graph.reshape(first, {}), steps), positions);
  }
  // Padding may lie beyond the tables.
  if (node.hasInput(QueryCounts))
    positions = graph.select(graph.map(Lt, {graph.add(starts, steps), lengths}), positions, 0);
  positions = graph.squeeze(positions, 3);
  Value cosine = graph.take(node.input(Cosines, 2), positions, 0);
  Value sine = graph.take(node.input(Sines, 2), positions, 0);
  return graph.convert(
      rotatePairs(graph, widen(graph, x), cosine, sine, node.getFlag("rotary_interleaved")),
      elementTypeOf(x));
}

/// That of the longest sequence, or a bound on it.
Expr GroupedAttention::getTotalLength() {
  Expr most = pastCount + queryCount;
  if (std::optional<Shape> known = node.findExprs(node.scalarInput(TotalLength))) {
    Expr total = known->front();
    if (isAppending)
      graph.unify(total, most, "total_sequence_length is {0}, but there are {1} keys");
    graph.require(most - total, "total_sequence_length is {0}, but there are only {1} keys",
                  {total, most});
    return isAppending ? most : total;
  }
  // A size costs the gradient, so make one only if an output has it.
  bool isSeen = node.isOutputUsed(1) || node.isOutputUsed(2) || node.isOutputUsed(3);
  return isSeen && !isAppending ? graph.size(node.input(TotalLength), most, "total") : most;
}

/// Appending leaves a gap behind a shorter sequence, which the next call would take for keys.
void GroupedAttention::requireEqualLengths() {
  Value isBehind = graph.convert(graph.map(Ne, {starts, getNumber(pastCount)}), ElementType::I32);
  graph.require(-graph.size(reduceAll(graph, Add, isBehind), batch, "ragged"),
                "seqlens_k must count the whole of a state that grows; for sequences of different "
                "lengths, give the cache a fixed size with --dim in place of --max-dim");
}

/// The first position that a sliding cache holds. When it is full, it drops as many positions at
/// once as the window can spare.
Value GroupedAttention::getOldest(Value length) {
  Value spare = getNumber(pastCount - window + 1);
  Value excess = graph.map(Max, {graph.sub(length, getNumber(pastCount)), 0});
  return graph.mul(graph.div(graph.sub(graph.add(excess, spare), 1), spare), spare);
}

/// The cache for `rows` positions, from `oldest` on if it slides. Behind a sequence it has zeros.
Value GroupedAttention::layOut(Value past, Value news, Value oldest, const Expr &rows) {
  Shape shape(shapeOf(news));
  shape[2] = rows;
  past = graph.conform(past, typeOf(news).withShape({shape[0], shape[1], pastCount, shape[3]}),
                       "the cache");
  Value positions = countAlong(rows, 2);
  auto takeRows = [&](Value x, Value first) {
    Value last = getNumber(graph.extent(x, 2) - 1);
    Value indices = graph.map(Max, {graph.map(Min, {graph.sub(positions, first), last}), 0});
    return takeAlong(graph, x, graph.broadcast(indices, shape), 2);
  };
  if (isSliding) {
    positions = graph.add(positions, oldest);
    past = takeRows(past, oldestOfPast);
  } else {
    past = padAxis(graph, past, 2, 0, rows - pastCount);
  }
  Value added = graph.select(graph.map(Lt, {positions, ends}), takeRows(news, starts), 0);
  return graph.select(graph.map(Lt, {positions, starts}), past, added);
}

/// That of a cache of bytes, for the keys or the values; or null.
Value GroupedAttention::readScale(size_t side, Value news) {
  StringRef mode = node.getChoice(side == 0 ? "k_quant_type" : "v_quant_type",
                                  {"NONE", "PER_TENSOR", "PER_CHANNEL"});
  int64_t bits = node.getInt("kv_cache_bit_width", 0);
  if (mode == "NONE")
    return nullptr;
  if (bits != 0 && bits != 8)
    return graph.fail("a cache of {0} bits is not supported; export it with 8 or as floats", bits);
  if (mode == "PER_TENSOR")
    return node.scalarInput(KeyScale + side);
  return graph.reshape(node.input(KeyScale + side),
                       {graph.extent(news, 1), 1, graph.extent(news, 3)});
}

/// The bias has a column for each position, which may be more or fewer than there are keys.
void GroupedAttention::addBias(Attention &attention) {
  Value bias = node.input(Bias, 4);
  Expr keyCount = graph.extent(attention.keys, 2), columns = graph.extent(bias, 3);
  if (isSliding) {
    Value positions = graph.add(countAlong(keyCount, 3), oldestOfPast);
    Shape shape{batch, graph.extent(bias, 1), queryCount, columns};
    bias = graph.broadcast(bias, shape);
    shape[3] = keyCount;
    positions = graph.map(Min, {positions, getNumber(columns - 1)});
    bias = takeAlong(graph, bias, graph.broadcast(positions, shape), 3);
  } else {
    bias = graph.sliceAxis(padAxis(graph, bias, 3, 0, max(keyCount - columns, 0)), 3, 0, keyCount);
  }
  attention.changes.push_back({Add, 0, {bias}});
}

void GroupedAttention::addMask(Attention &attention) {
  Value keys = countAlong(graph.extent(attention.keys, 2), 3);
  if (isSliding)
    keys = graph.add(keys, oldestOfPast);
  Value queries = graph.add(starts, countAlong(queryCount, 2));
  Value isShown = graph.map(Lt, {keys, lengths});
  auto keepIf = [&](Value condition) { isShown = graph.map(And, {isShown, condition}); };
  if (node.getFlag("causal", true)) {
    // No query stands later than if the past were full.
    attention.last = pastCount;
    if (!isAppending)
      keepIf(graph.map(Le, {keys, queries}));
  }
  if (window >= 0 && isAppending && !hasSinks)
    attention.first = pastCount - window + 1;
  else if (window >= 0)
    keepIf(graph.map(Gt, {keys, graph.sub(queries, double(window))}));
  keepKeysIf(graph, attention, isShown);
}

/// A sink takes a share of the weights, as a first key does whose value is zero.
void GroupedAttention::addSinks(Attention &attention) {
  Expr keyCount = graph.extent(attention.keys, 2);
  for (Value *part : {&attention.keys, &attention.values})
    *part = padAxis(graph, *part, 2, 1, 0);
  for (Attention::Change &change : attention.changes)
    if (change.function == Add)
      change.others[0] = padAxis(graph, change.others[0], -1, 1, 0);
  if (attention.last)
    *attention.last += 1;
  if (node.hasInput(Sinks)) {
    Value sinks = alongAxis(graph, node.input(Sinks, 1), 1, 4);
    attention.changes.push_back({Add, 0, {padAxis(graph, sinks, -1, 0, keyCount)}});
  }
}

Results GroupedAttention::import() {
  refuseGpuInputs(graph, node, {QueryNorm, KeyNorm});
  node.ignore({"qk_norm_epsilon", "q_norm_epsilon", "k_norm_epsilon", "rotary_interleaved"});
  auto [query, key, value] = readProjections();
  ElementType type = elementTypeOf(query);
  batch = graph.extent(query, 0);
  queryCount = graph.extent(query, 2);
  pastCount = node.hasInput(PastKey) ? graph.extent(node.input(PastKey, 4), 2) : 0;
  window = std::clamp<int64_t>(node.getInt("local_window_size", -1), -1, INT32_MAX);
  isSliding = node.getFlag("sliding_window_cache");
  hasSinks = node.getInt("smooth_softmax", -1) == 1 || node.hasInput(Sinks);
  // A layer that reads another's cache has no keys of its own.
  bool isBorrowing = graph.extent(key, 2) == 0 && queryCount != 0;
  isAppending = !isSliding && !isBorrowing && (pastCount == 0 || node.growsAsState(pastCount));
  if (isSliding && (window < 1 || isBorrowing))
    graph.fail("a sliding_window_cache needs keys, and a positive local_window_size");
  if (isSliding)
    graph.require(pastCount - window, "a cache of {0} cannot hold the window", pastCount);
  if (!isBorrowing)
    for (Value *part : {&key, &value}) {
      Shape shape{batch, graph.extent(*part, 1), queryCount, graph.extent(*part, 3)};
      *part = graph.conform(*part, typeOf(query).withShape(shape), "the new keys or values");
    }
  if (graph.hasFailed())
    return query;

  lengths = graph.add(getForEachSequence(LastPositions), 1);
  // A prompt is padded at its end, and all of it goes into the cache.
  starts = graph.sub(lengths, node.hasInput(QueryCounts)
                                  ? getForEachSequence(QueryCounts)
                                  : graph.map(Min, {lengths, getNumber(queryCount)}));
  ends = node.hasInput(QueryCounts) ? lengths : graph.add(starts, getNumber(queryCount));
  if (isAppending && pastCount != 0)
    requireEqualLengths();
  if (isSliding)
    oldestOfPast = getOldest(starts);
  if (node.getFlag("do_rotary")) {
    query = rotate(query);
    key = isBorrowing ? key : rotate(key);
  }

  Expr total = isSliding ? pastCount + queryCount : pastCount == 0 ? queryCount : getTotalLength();
  // A cache grows to the total length, unless it is a state whose size is fixed.
  Expr rows = max(pastCount, total);
  if (!isAppending && !isSliding && !isBorrowing && node.isInStatefulModel()) {
    graph.require(pastCount - total, "the cache is full: it has {0} positions, but needs {1}",
                  {pastCount, total});
    rows = pastCount;
  }
  Results results(3);
  std::array<Value, 2> operands;
  for (auto [side, given] : llvm::enumerate(std::array{key, value})) {
    Value scale = readScale(side, given), &cache = operands[side];
    Value news = scale ? quantize(graph, graph.div(given, scale), nullptr, ElementType::I8) : given;
    Value past = node.hasInput(PastKey) ? node.input(PastKey + side, 4) : Value();
    if (graph.hasFailed() || (!past && !isAppending))
      return graph.fail("it has no keys");
    if (isAppending)
      cache = past ? graph.concat({past, news}, 2) : news;
    else
      cache = isBorrowing ? past : layOut(past, news, oldestOfPast, rows);
    results[1 + side] = isSliding ? layOut(past, news, getOldest(lengths), pastCount) : cache;
    if (scale)
      cache = dequantize(graph, cache, scale, nullptr);
  }

  Attention attention =
      startAttention(graph, query, operands[0], operands[1], type, getScoreScale(node));
  capScores(graph, attention, node.getFloat("softcap", 0));
  if (node.hasInput(Bias))
    addBias(attention);
  addMask(attention);
  if (hasSinks)
    addSinks(attention);
  results[0] = fromHeads(graph, attention.build(graph));

  int64_t stage = node.getInt("qk_output", 0);
  if (!node.isOutputUsed(3))
    return results;
  if ((stage != 1 && stage != 2) || isSliding)
    return graph.fail("output 3 needs a qk_output of 1 or 2, and a cache that does not slide");
  Value scores = getScores(graph, attention);
  scores = stage == 2 ? attention.weigh(graph, scores)
                      : graph.select(graph.map(Eq, {scores, -INFINITY}), 0, scores);
  graph.require(graph.extent(scores, 3) - total, "total_sequence_length exceeds the keys");
  results.push_back(graph.convert(graph.sliceAxis(scores, 3, hasSinks ? 1 : 0, total), type));
  return results;
}

Results importGroupedAttention(GraphBuilder &graph, Node &node) {
  return GroupedAttention(graph, node).import();
}

// clang-format off
const Operator operators[] = {
    {"GroupQueryAttention", 1, {7, 17}, importGroupedAttention,
     "No cache of 4 bits. See [caches](#caches-of-language-models)."},
};
// clang-format on

} // namespace

const Family groupedAttentionFamily{"Attention of language models", operators};

} // namespace tenon::onnx::microsoft
