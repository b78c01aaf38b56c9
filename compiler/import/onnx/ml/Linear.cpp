// Linear models.
#include "compiler/import/onnx/ml/Families.h"
#include "compiler/import/onnx/ml/Scores.h"

namespace tenon::onnx {
namespace {

/// Gives [rows, count].
Value computeScores(GraphBuilder &graph, Node &node, int64_t count) {
  Value x = readRows(graph, node);
  Value coefficients = readMatrix(graph, node, "coefficients", count, x);
  Value scores = multiplyRows(graph, x, coefficients);
  SmallVector<double> intercepts = node.getFloats("intercepts");
  if (intercepts.empty() || !checkLength(graph, "intercepts", intercepts.size(), count, "targets"))
    return scores;
  return graph.add(scores, makeConstant(graph, ElementType::F32, count, intercepts));
}

Results importLinearRegressor(GraphBuilder &graph, Node &node) {
  return transformScores(graph, computeScores(graph, node, node.getInt("targets", 1)),
                         readTransform(node));
}

Results importLinearClassifier(GraphBuilder &graph, Node &node) {
  node.ignore({"multi_class"}); // how it was trained
  Classes classes(graph, node, "classlabels_ints");
  Transform transform = readTransform(node);
  if (classes.getCount() != 2 || node.getFloats("intercepts").size() != 1) {
    Value scores = computeScores(graph, node, classes.getCount());
    return {classes.getBest(scores), transformScores(graph, scores, transform)};
  }
  Value score = computeScores(graph, node, 1);
  return {classes.getLabels(graph.map(Function::Gt, {score, 0})),
          completeScores(graph, score, transform, /*isProbability=*/true)};
}

// clang-format off
const Operator operators[] = {
    {"LinearClassifier", mlSince(1), 1, importLinearClassifier},
    {"LinearRegressor",  mlSince(1), 1, importLinearRegressor},
};
// clang-format on

} // namespace

const Family linearFamily{"Linear models", operators};

} // namespace tenon::onnx
