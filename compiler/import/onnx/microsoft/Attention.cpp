// Multi-head attention in the forms that ONNX Runtime's optimizers write for BERT, GPT-2 and
// Whisper.
#include "compiler/import/decompose/Heads.h"
#include "compiler/import/onnx/microsoft/Families.h"

namespace tenon::onnx::microsoft {
namespace {

using enum Function;

/// The operands of any of them. Those with heads are [batch, heads, tokens, size].
struct Layer {
  Value query, keys, values;
  /// How many of the keys are from earlier calls.
  Expr past;
  Value mask, bias; ///< or null
};

/// Where a mask shows keys, in a shape that broadcasts to the scores. A vector has the end of each
/// sequence, and if it is twice as long as the batch then the starts too.
Value readMask(GraphBuilder &graph, Value mask, const Expr &batch, const Expr &keyCount) {
  if (rankOf(mask) == 2 || rankOf(mask) == 3)
    return graph.unsqueeze(graph.map(Gt, {mask, 0}), axisRange(1, 5 - rankOf(mask)));
  if (rankOf(mask) != 1)
    return graph.fail("the mask is {0} but must have rank 1, 2 or 3", typeOf(mask).str());
  Expr count = graph.extent(mask, 0);
  graph.require(count - batch, "the mask has {0} lengths for a batch of {1}", {count, batch});
  Value keys = graph.convert(graph.iota(keyCount, 0), elementTypeOf(mask));
  Value isShown = graph.map(Lt, {keys, alongAxis(graph, graph.sliceAxis(mask, 0, 0, batch), 0, 4)});
  if (count == batch)
    return isShown;
  Value starts = graph.sliceAxis(padAxis(graph, mask, 0, 0, batch), 0, batch, batch);
  starts = graph.select(graph.map(Eq, {graph.dim(count - 2 * batch), 0}), starts, 0);
  return graph.map(And, {isShown, graph.map(Ge, {keys, alongAxis(graph, starts, 0, 4)})});
}

Attention describe(GraphBuilder &graph, Node &node, const Layer &layer) {
  Attention attention = startAttention(graph, layer.query, layer.keys, layer.values,
                                       elementTypeOf(layer.query), getScoreScale(node));
  Expr queryCount = graph.extent(attention.query, 2), keyCount = graph.extent(attention.keys, 2);
  if (layer.bias)
    attention.changes.push_back({Add, 0, {layer.bias}});
  double penalty = node.getFloat("mask_filter_value", -10000);
  // Exporters write a mask of [batch, 1] where they have none.
  if (layer.mask && (rankOf(layer.mask) != 2 || graph.extent(layer.mask, 1) != 1)) {
    Value isShown = readMask(graph, layer.mask, graph.extent(attention.query, 0), keyCount);
    attention.changes.push_back(
        {Add, 0, {graph.select(isShown, graph.scalar(ElementType::F32, 0), penalty)}});
  }
  if (!node.getFlag("unidirectional"))
    return attention;
  if (layer.past + queryCount == keyCount) {
    attention.last = layer.past;
    return attention;
  }
  // The last query sees every key, however many new ones there are.
  Value rows = positionsAlong(graph, queryCount, 0, 2);
  Value edges = graph.select(graph.map(Eq, {rows, graph.dim(queryCount - 1)}), graph.dim(keyCount),
                             graph.add(rows, graph.dim(layer.past)));
  keepKeysIf(graph, attention, graph.map(Le, {graph.iota(keyCount, 0), edges}));
  return attention;
}

/// Attention and QAttention, which project their input. `project` gives some of the columns.
Results attendToSelf(GraphBuilder &graph, Node &node, Layer layer, Value past,
                     llvm::function_ref<Value(const Expr &start, const Expr &count)> project) {
  refuseGpuAttributes(graph, node, {"do_rotary", "past_present_share_buffer"});
  node.ignore({"rotary_embedding_dim"});
  Expr columns = graph.extent(node.input(1, 2), 1);
  SmallVector<int64_t> given = node.getInts("qkv_hidden_sizes");
  Shape widths = given.empty() ? Shape(3, floorDiv(columns, 3)) : toShape(given);
  if (widths.size() != 3 ||
      llvm::any_of(given, [](int64_t width) { return width < 1 || width > INT32_MAX; }))
    return graph.fail("qkv_hidden_sizes needs 3 positive values");
  graph.unify(columns, widths[0] + widths[1] + widths[2],
              "the weights have {0} columns, but the query, key and value take {1}");
  if (node.hasInput(2))
    graph.unify(columns, graph.extent(node.input(2, 1), 0), "there are {0} columns but {1} biases");
  // Three products, so that each result is dense.
  Expr start = 0;
  for (auto [part, width] :
       llvm::zip(std::array{&layer.query, &layer.keys, &layer.values}, widths)) {
    Value x = project(start, width);
    if (node.hasInput(2))
      x = graph.add(x, graph.sliceAxis(node.input(2), 0, start, width));
    *part = toHeads(graph, x, node.getInt("num_heads"));
    start += width;
  }
  Value present;
  if (past || node.isOutputUsed(1))
    present = stack(graph, {layer.keys, layer.values}, 0);
  if (past) {
    layer.past = graph.extent(past, 3);
    present = graph.concat({past, present}, 3);
    layer.keys = pick(graph, present, 0, 0);
    layer.values = pick(graph, present, 0, 1);
  }
  return {fromHeads(graph, describe(graph, node, layer).build(graph)), present};
}

Results importAttention(GraphBuilder &graph, Node &node) {
  Value x = node.input(0, 3);
  return attendToSelf(graph, node, {.mask = node.optionalInput(3), .bias = node.optionalInput(5)},
                      node.optionalInput(4), [&](const Expr &start, const Expr &count) {
                        return graph.matmul(x, graph.sliceAxis(node.input(1), 1, start, count));
                      });
}

Results importQuantizedAttention(GraphBuilder &graph, Node &node) {
  node.input(0, 3);
  QuantizedTensor x = getQuantized(graph, node, 0, 3, 6), all = getQuantized(graph, node, 1, 4, 7);
  auto project = [&](const Expr &start, const Expr &count) {
    auto cut = [&](Value part) {
      if (!part || rankOf(part) == 0)
        return part;
      graph.unify(graph.extent(part, -1), graph.extent(all.codes, -1),
                  "there are {0} scales or zero points for {1} columns");
      return graph.sliceAxis(part, -1, start, count);
    };
    return multiplyQuantized(graph, x, {cut(all.codes), cut(all.scale), cut(all.zeroPoint)});
  };
  return attendToSelf(graph, node, {.mask = node.optionalInput(5)}, node.optionalInput(8), project);
}

/// Which inputs are what, in the two operators that take their query, key and value projected.
struct Inputs {
  size_t projectionBias, mask, bias, pastKeys, pastLength, beams;
};
constexpr Inputs multiHeadInputs{3, 4, 5, 6, 8, 9}, decoderInputs{10, 3, 4, 5, 7, 9};

/// Keys and values of rank 4 are those of an earlier call, and so have their bias already.
Layer readProjections(GraphBuilder &graph, Node &node, size_t biasIndex) {
  int64_t heads = node.getInt("num_heads");
  SmallVector<Value> parts{node.input(0, 3), node.input(1), node.input(2)};
  Expr start = 0;
  for (Value &part : parts) {
    if (rankOf(part) == 4)
      continue;
    Expr width = graph.extent(part, 2);
    if (node.hasInput(biasIndex)) {
      Value bias = node.input(biasIndex, 1);
      graph.require(graph.extent(bias, 0) - start - width, "the bias is too short");
      part = graph.add(part, graph.sliceAxis(bias, 0, start, width));
    }
    part = toHeads(graph, part, heads);
    start += width;
  }
  return {parts[0], parts[1], parts[2]};
}

/// In a beam search, each position of a cache comes from the beam that `sources` names, which is
/// [searches, beams, positions]. The newest positions are a beam's own.
Value followBeams(GraphBuilder &graph, Value cache, Value sources, const Expr &past) {
  Expr batch = graph.extent(cache, 0), beams = graph.extent(sources, 1);
  graph.require(graph.extent(sources, 2) - past, "cache_indirection is shorter than the past");
  sources = graph.convert(graph.sliceAxis(sources, 2, 0, past), ElementType::I64);
  Value firsts = graph.mul(positionsAlong(graph, graph.extent(sources, 0), 0, 3), graph.dim(beams));
  Value rows = graph.reshape(graph.add(sources, firsts), {batch, 1, past, 1});
  SmallVector<Value> parts = graph.split(cache, 2, {past, graph.extent(cache, 2) - past});
  parts[0] = takeAlong(graph, parts[0], graph.broadcast(rows, shapeOf(parts[0])), 0);
  return graph.concat(parts, 2);
}

template <const Inputs &inputs>
Results importProjected(GraphBuilder &graph, Node &node) {
  // The inputs and outputs that it has tell as much.
  node.ignore({"past_present_share_buffer", "output_qk"});
  Layer layer = readProjections(graph, node, inputs.projectionBias);
  layer.mask = node.optionalInput(inputs.mask);
  layer.bias = node.optionalInput(inputs.bias);
  Results results{Item(), layer.keys, layer.values};
  if (node.hasInput(inputs.pastKeys) && rankOf(node.input(1)) != 4) {
    Expr added = graph.extent(layer.keys, 2);
    layer.past = graph.extent(node.input(inputs.pastKeys, 4), 2);
    // A cache of fixed size has the new keys written into it.
    bool isFixed = node.hasInput(inputs.pastLength);
    if (isFixed) {
      Expr room = layer.past - added;
      layer.past = graph.size(node.input(inputs.pastLength), layer.past, "past");
      graph.require(room - layer.past, "the cache has no room after {0} positions", layer.past);
    }
    for (auto [index, part] : llvm::enumerate(std::array{&layer.keys, &layer.values})) {
      Value cache = node.input(inputs.pastKeys + index, 4);
      if (!isFixed) {
        results[1 + index] = *part = graph.concat({cache, *part}, 2);
        continue;
      }
      Value positions = graph.add(positionsAlong(graph, added, 2, 4), graph.dim(layer.past));
      cache = graph.scatter(std::nullopt, cache, *part, positions, shareAllAxesBut(2, 4));
      results[1 + index] = cache;
      *part = graph.sliceAxis(cache, 2, 0, layer.past + added);
      if (node.hasInput(inputs.beams) && graph.extent(node.input(inputs.beams, 3), 1) != 1)
        *part = followBeams(graph, *part, node.input(inputs.beams), layer.past);
    }
  }
  Attention attention = describe(graph, node, layer);
  results[0] = fromHeads(graph, attention.build(graph));
  if (node.isOutputUsed(3))
    results.push_back(graph.convert(getScores(graph, attention), elementTypeOf(layer.query)));
  return results;
}

// clang-format off
const Operator operators[] = {
    {"Attention",                       1, {2, 7},  importAttention},
    {"DecoderMaskedMultiHeadAttention", 1, {1, 11}, importProjected<decoderInputs>},
    {"MultiHeadAttention",              1, {1, 10}, importProjected<multiHeadInputs>},
    {"QAttention",                      1, {5, 9},  importQuantizedAttention},
};
// clang-format on

} // namespace

const Family attentionFamily{"Attention", operators};

} // namespace tenon::onnx::microsoft
