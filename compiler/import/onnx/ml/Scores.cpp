// Reads the attributes that the predictors share, and turns their scores into results.
#include "compiler/import/onnx/ml/Scores.h"

#include "compiler/import/decompose/Statistics.h"
#include "compiler/import/onnx/ml/Labels.h"

#include <numbers>

namespace tenon::onnx {

using enum Function;
using enum ElementType;

Value makeConstant(GraphBuilder &graph, ElementType type, ArrayRef<int64_t> shape,
                   ArrayRef<double> values) {
  HostTensor tensor(type, shape);
  for (auto [position, value] : llvm::enumerate(values))
    tensor.set(int64_t(position), value);
  return graph.constant(tensor);
}

Value makeIntegers(GraphBuilder &graph, ArrayRef<int64_t> shape, ArrayRef<int64_t> values) {
  return graph.constant(HostTensor::from(I64, shape, values));
}

bool checkLength(GraphBuilder &graph, StringRef name, size_t actual, int64_t expected,
                 StringRef items) {
  if (int64_t(actual) != expected)
    graph.fail("the attribute \"{0}\" has {1} values, but there are {2} {3}", name, actual,
               expected, items);
  return !graph.hasFailed();
}

Value readRows(GraphBuilder &graph, Node &node, ElementType type) {
  Value x = node.input(0);
  if (rankOf(x) != 1 && rankOf(x) != 2)
    return graph.fail("input 0 is {0} but must have rank 1 or 2", typeOf(x).str());
  return graph.convert(rankOf(x) == 1 ? graph.unsqueeze(x, 0) : x, type);
}

Value readMatrix(GraphBuilder &graph, Node &node, StringRef name, int64_t count, Value &x) {
  SmallVector<double> values = node.getFloats(name);
  if (count < 1 || values.empty() || std::ssize(values) % count != 0)
    return graph.fail("the attribute \"{0}\" has {1} values, which do not make {2} equal rows",
                      name, values.size(), count);
  int64_t length = std::ssize(values) / count;
  graph.unify(graph.extent(x, 1), length,
              "the input has {0} features, but the attribute \"" + name + "\" has {1} in each row");
  if (!graph.hasFailed())
    x = graph.refine(x, {graph.extent(x, 0), length});
  return makeConstant(graph, F32, {count, length}, values);
}

Value multiplyRows(GraphBuilder &graph, Value x, Value matrix) {
  return graph.matmul(x, graph.transpose(matrix, {1, 0}));
}

Transform readTransform(Node &node) {
  using enum Transform;
  return node.getEnum<Transform>("post_transform", {{"NONE", None},
                                                    {"SOFTMAX", Softmax},
                                                    {"LOGISTIC", Logistic},
                                                    {"SOFTMAX_ZERO", SoftmaxZero},
                                                    {"PROBIT", Probit}});
}

/// By Winitzki's formula for the inverse of erf. It is only good to three digits, but is what ONNX
/// Runtime computes.
static Value probit(GraphBuilder &graph, Value probability) {
  constexpr double shape = 0.147, pi = 3.14159;
  Value x = graph.sub(graph.mul(probability, 2), 1);
  Value logarithm = graph.map(Log, {graph.mul(graph.sub(1, x), graph.add(1, x))});
  Value offset = graph.add(graph.mul(logarithm, 0.5), 2 / (pi * shape));
  Value root = graph.map(Sqrt, {graph.sub(graph.mul(offset, offset), graph.div(logarithm, shape))});
  Value magnitude = graph.map(Sqrt, {graph.bound(Max, graph.sub(root, offset), 0)});
  return graph.mul(graph.map(CopySign, {magnitude, x}), std::numbers::sqrt2);
}

/// A softmax that leaves out the scores that are zero.
static Value softmaxZero(GraphBuilder &graph, Value scores) {
  Value counts = graph.map(Gt, {graph.map(Abs, {scores}), 1e-7});
  Value powers = graph.map(Exp, {graph.sub(scores, graph.reduce(Max, scores, 1))});
  powers = graph.select(counts, powers, 0);
  return graph.div(powers, graph.reduce(Add, powers, 1));
}

Value transformScores(GraphBuilder &graph, Value scores, Transform transform) {
  if (transform == Transform::Probit)
    return probit(graph, scores);
  if (transform == Transform::None || graph.extent(scores, 1) == 1)
    return scores;
  return transform == Transform::Logistic  ? graph.map(Sigmoid, {scores})
         : transform == Transform::Softmax ? graph.softmax(scores, 1)
                                           : softmaxZero(graph, scores);
}

Value completeScores(GraphBuilder &graph, Value score, Transform transform, bool isProbability) {
  bool isComplement =
      transform == Transform::Probit || (isProbability && transform != Transform::Logistic);
  Value both =
      graph.concat({isComplement ? graph.sub(1, score) : graph.map(Neg, {score}), score}, 1);
  return transform == Transform::Logistic || transform == Transform::Probit
             ? transformScores(graph, both, transform)
             : both;
}

Classes::Classes(GraphBuilder &graph, Node &node, StringRef integersName)
    : graph(graph), names(node.getStrings("classlabels_strings")),
      integers(node.getInts(integersName)) {
  if (names.empty() == integers.empty())
    graph.fail("it needs just one of the attributes \"classlabels_strings\" and \"{0}\"",
               integersName);
}

SmallVector<std::string> Classes::spell() const {
  auto texts = llvm::to_vector_of<std::string>(names);
  for (int64_t integer : integers)
    texts.push_back(std::to_string(integer));
  return texts;
}

Item Classes::getLabels(Value positions) const {
  positions = graph.convert(graph.squeeze(positions, 1), I64);
  if (!names.empty())
    return makeText(graph, positions, names);
  if (llvm::equal(integers, llvm::seq(getCount())))
    return positions;
  return graph.take(makeIntegers(graph, getCount(), integers), positions, 0);
}

Item Classes::getBest(Value scores) const {
  return getLabels(findExtreme(graph, Max, scores, 1, /*last=*/false));
}

} // namespace tenon::onnx
