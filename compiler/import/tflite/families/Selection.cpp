// Operators that pick elements by their values.
#include "compiler/import/decompose/Selection.h"
#include "compiler/import/decompose/Suppression.h"
#include "compiler/import/tflite/Operators.h"

#include <cfloat>

namespace tenon::tflite {
namespace {

using enum ElementType;

Results importWhere(GraphBuilder &graph, Invocation &node) {
  return findNonZero(graph, node.input(0));
}

Results importUnique(GraphBuilder &graph, Invocation &node) {
  Distinct distinct = findDistinct(graph, node.input(0, 1), 0, /*sorted=*/false);
  return {distinct.values, graph.convert(distinct.inverse, node.getOutputType(1))};
}

/// The lists are filled up with zeros, and the last output says how much of them counts.
template <bool givesScores>
Results importSuppression(GraphBuilder &graph, Invocation &node) {
  Value boxes = node.input(0, 2), scores = node.input(1, 1);
  Expr limit = node.knownExpr(2, "most boxes");
  graph.require(limit, "it cannot keep {0} boxes", limit);
  if (givesScores && node.knownFloat(5, "sigma") != 0)
    graph.fail("soft suppression is not implemented; set sigma to 0");
  // Here an overlap that equals the threshold is too much, which is one above the float below it.
  Value threshold = graph.sub(graph.mul(node.scalarInput(3), std::nextafter(1.0F, 0.0F)), FLT_MIN);
  Suppression options{graph.dim(limit), threshold, node.scalarInput(4)};
  boxes = graph.unsqueeze(boxes, 0);
  Value kept = suppressBoxes(graph, boxes, graph.unsqueeze(scores, {0, 1}), options);
  if (graph.hasFailed())
    return kept;
  Expr count = graph.extent(kept, 0);
  auto fillUp = [&](Value list) {
    return graph.refine(padAxis(graph, list, 0, 0, max(limit - count, 0)), limit);
  };
  Value numbers = pick(graph, kept, 1, 2);
  Results results = fillUp(graph.convert(numbers, I32));
  if (givesScores)
    results.push_back(fillUp(graph.take(scores, numbers, 0)));
  results.push_back(graph.convert(graph.dim(count), I32));
  return results;
}

// clang-format off
const Operator operators[] = {
    {"NON_MAX_SUPPRESSION_V4", 5, Unquantized, importSuppression<false>, "Known: the most boxes."},
    {"NON_MAX_SUPPRESSION_V5", 6, Unquantized, importSuppression<true>,
     "Known: the most boxes. Sigma is the constant 0."},
    {"UNIQUE",                 1, Unquantized, importUnique},
    {"WHERE",                  1, Unquantized, importWhere},
};
// clang-format on

} // namespace

const Family selectionFamily{"Selection", operators};

} // namespace tenon::tflite
