// Rotary position embeddings, with one position for each token or with three.
#include "compiler/import/decompose/Heads.h"
#include "compiler/import/onnx/microsoft/Families.h"

namespace tenon::onnx::microsoft {
namespace {

using enum Function;

/// Rotates input 0 by the tables in inputs 2 and 3. `lookUp` gives [batch, tokens, angles].
Value rotateByTables(GraphBuilder &graph, Node &node,
                     llvm::function_ref<Value(Value table, const Expr &tokens)> lookUp) {
  node.ignore({"is_packed_batching"}); // it only lifts a check of the length
  int64_t heads = node.getInt("num_heads", 0), rotated = node.getInt("rotary_embedding_dim", 0);
  Value input = node.input(0), x = widen(graph, input);
  Expr angles = graph.extent(node.input(2, 2), 1), half = rotated > 0 ? rotated / 2 : angles;
  bool isFlat = rankOf(x) == 3;
  if (!isFlat)
    node.input(0, 4);
  else if (heads != 0)
    x = splitHeads(graph, x, heads);
  else if (angles == 0)
    graph.fail("the caches have no angles");
  else
    x = splitHeads(graph, x, floorDiv(graph.extent(x, 2), 2 * angles));
  auto getTable = [&](size_t index) {
    Value table = node.input(index, 2);
    graph.require(graph.extent(table, 1) - half, "the caches need {0} angles for each position",
                  half);
    table = lookUp(graph.sliceAxis(table, 1, 0, half), graph.extent(x, isFlat ? 1 : 2));
    return graph.unsqueeze(table, isFlat ? 2 : 1);
  };
  Value cosine = getTable(2), sine = getTable(3);
  x = rotatePairs(graph, x, cosine, sine, node.getFlag("interleaved"));
  return graph.convert(graph.reshape(x, shapeOf(input)), elementTypeOf(input));
}

Results importRotaryEmbedding(GraphBuilder &graph, Node &node) {
  node.ignore({"scale"}); // ONNX Runtime's kernels do not apply it
  return rotateByTables(graph, node, [&](Value table, const Expr &tokens) {
    // A single number is the position of the first token.
    Value positions = rankOf(node.input(1)) < 2
                          ? graph.add(graph.iota({1, tokens}, 1), node.scalarInput(1))
                          : node.input(1, 2);
    return graph.take(table, positions, 0);
  });
}

/// Each angle follows one of three positions: the time, the row or the column.
Results importMultimodalRotaryEmbedding(GraphBuilder &graph, Node &node) {
  SmallVector<int64_t> sections = node.getInts("mrope_section");
  int64_t layout = node.getInt("mrope_layout", 0);
  if (sections.size() != 3 || (layout != 0 && layout != 1) ||
      llvm::any_of(sections, [](int64_t count) { return count < 0 || count > INT32_MAX; }))
    return graph.fail("mrope_section needs 3 counts, and mrope_layout must be 0 or 1");
  Value positions = node.input(1, 3);
  graph.unify(graph.extent(positions, 0), 3, "a token has {0} positions but needs {1}");
  return rotateByTables(graph, node, [&](Value table, const Expr &) {
    Expr count = graph.unify(graph.extent(table, 1), sections[0] + sections[1] + sections[2],
                             "there are {0} angles, but mrope_section has {1}");
    auto lookUp = [&](int64_t kind) {
      return graph.take(widen(graph, table), pick(graph, positions, 0, kind), 0);
    };
    Value angles = graph.iota(count, 0), chosen = lookUp(0);
    for (int64_t kind : {1, 2}) {
      Value isOwn =
          layout == 0 ? graph.map(Ge, {angles, double(sections[0] + (kind == 2 ? sections[1] : 0))})
                      : graph.map(And, {graph.map(Eq, {graph.map(Rem, {angles, 3}), double(kind)}),
                                        graph.map(Lt, {angles, double(3 * sections[kind])})});
      chosen = graph.select(isOwn, lookUp(kind), chosen);
    }
    return graph.mul(chosen, node.getFloat("scale", 1));
  });
}

// clang-format off
const Operator operators[] = {
    {"MRotaryEmbedding", 1, 4, importMultimodalRotaryEmbedding},
    {"RotaryEmbedding",  1, 4, importRotaryEmbedding},
};
// clang-format on

} // namespace

const Family positionFamily{"Position embeddings", operators};

} // namespace tenon::onnx::microsoft
