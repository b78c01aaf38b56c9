// Layer norms with what comes before them: a residual sum, embeddings, or a gate.
#include "compiler/import/decompose/Activations.h"
#include "compiler/import/onnx/microsoft/Families.h"

namespace tenon::onnx::microsoft {
namespace {

using enum Function;

double getEpsilon(Node &node) { return node.getFloat("epsilon", 1e-12F); }

/// The form that is not centered has no input for a shift, and so has its bias one earlier.
template <bool isCentered>
Results importSkipNorm(GraphBuilder &graph, Node &node) {
  ElementType type = elementTypeOf(node.input(0));
  // The bias goes first, so that it joins the product that the input usually is.
  Value sum = addInput(graph, node, widen(graph, node.input(0)), isCentered ? 4 : 3);
  sum = graph.add(sum, graph.broadcast(node.input(1), shapeOf(sum)));
  LayerNorm norm{node.input(2, 1), isCentered ? node.optionalInput(3) : Value(),
                 graph.normalizeAxis(-1, rankOf(sum)), getEpsilon(node), isCentered};
  Results results(4);
  results[0] = graph.convert(norm.apply(graph, sum), type);
  if (node.isOutputUsed(1))
    results[1] = graph.convert(norm.getMean(graph, sum), ElementType::F32);
  if (node.isOutputUsed(2))
    results[2] = graph.convert(norm.getInverseDeviation(graph, sum), ElementType::F32);
  results[3] = graph.convert(sum, type);
  return results;
}

/// Inputs 2 to 6 are three tables, the scale and the shift. If they are bytes, their scales start
/// at input 8 and their zero points at 13.
template <bool isQuantized>
Results importEmbedNorm(GraphBuilder &graph, Node &node) {
  node.ignore({"mask_index_type"});
  auto toFloats = [&](Value part, size_t index) {
    if (!isQuantized)
      return widen(graph, part);
    Value scale = node.scalarInput(index + 6);
    return dequantize(graph, part, scale, node.scalarInput(index + 11));
  };
  auto lookUp = [&](size_t table, size_t ids) {
    Value rows = node.input(table, 2);
    return toFloats(graph.take(rows, node.input(ids, 2), 0), table);
  };
  Value sum = lookUp(2, 0);
  auto add = [&](Value rows) { sum = graph.add(sum, graph.broadcast(rows, shapeOf(sum))); };
  Expr batch = graph.extent(sum, 0), length = graph.extent(sum, 1);
  if (!isQuantized && node.hasInput(8)) {
    add(lookUp(3, 8));
  } else {
    Expr known = graph.extent(node.input(3, 2), 0);
    graph.require(known - length, "there are {0} tokens, but embeddings for only {1} positions",
                  {length, known});
    add(toFloats(graph.sliceAxis(node.input(3), 0, 0, length), 3));
  }
  if (node.hasInput(1))
    add(lookUp(4, 1));

  LayerNorm norm{toFloats(node.input(5, 1), 5), toFloats(node.input(6, 1), 6), 2, getEpsilon(node)};
  Value counts = graph.splat(ElementType::I32, batch, 0);
  if (node.hasInput(7)) {
    Value isToken = graph.convert(graph.map(Eq, {node.input(7, 2), 1}), ElementType::I32);
    counts = graph.conform(graph.squeeze(graph.reduce(Add, isToken, 1), 1), typeOf(counts),
                           "the batch of the mask");
  }
  ElementType type = isQuantized ? ElementType::F32 : elementTypeOf(node.input(2));
  return {graph.convert(norm.apply(graph, sum), type), counts, graph.convert(sum, type)};
}

/// Divides each run of `size` elements of the last axis by its root mean square.
Value normalizeRuns(GraphBuilder &graph, Node &node, Value x, const Expr &size) {
  if (size == 0 || rankOf(x) == 0)
    return graph.fail("there is nothing to normalize");
  x = reshapeAxes(graph, widen(graph, x), rankOf(x) - 1, 1,
                  {floorDiv(graph.extent(x, -1), size), size});
  return graph.normalize(x, rankOf(x) - 1, node.getFloat("epsilon", 1e-5F), /*centered=*/false);
}

Results importGatedNorm(GraphBuilder &graph, Node &node) {
  Value x = node.input(0), scale = node.input(1, 1);
  Value gate = widen(graph, graph.conform(node.input(2), typeOf(x), "the gate"));
  gate = node.getChoice("activation", {"silu", "swish", "sigmoid"}) == "sigmoid"
             ? graph.map(Sigmoid, {gate})
             : swish(graph, gate);
  Value y = graph.mul(normalizeRuns(graph, node, x, graph.extent(scale, 0)), scale);
  return graph.convert(graph.mul(graph.reshape(y, shapeOf(x)), gate), elementTypeOf(x));
}

// clang-format off
const Operator operators[] = {
    {"EmbedLayerNormalization",          1, {7, 9}, importEmbedNorm<false>},
    {"GatedRMSNorm",                     1, 3,      importGatedNorm},
    {"QEmbedLayerNormalization",         1, 18,     importEmbedNorm<true>},
    {"SkipLayerNormalization",           1, {3, 5}, importSkipNorm<true>},
    {"SkipSimplifiedLayerNormalization", 1, {3, 4}, importSkipNorm<false>},
};
// clang-format on

} // namespace

const Family normalizationFamily{"Normalization", operators};

} // namespace tenon::onnx::microsoft
