// What classifiers and regressors have in common: rows of features in, scores and labels out.
// Where the specification leaves a case open, these do as ONNX Runtime does.
#pragma once

#include "compiler/import/onnx/Node.h"

namespace tenon::onnx {

/// `values`, which must fill `shape`, as a constant.
Value makeConstant(GraphBuilder &graph, ElementType type, ArrayRef<int64_t> shape,
                   ArrayRef<double> values);
Value makeIntegers(GraphBuilder &graph, ArrayRef<int64_t> shape, ArrayRef<int64_t> values);

/// Fails unless the attribute `name`, which has `actual` values, has one for each of `expected`
/// `items`.
bool checkLength(GraphBuilder &graph, StringRef name, size_t actual, int64_t expected,
                 StringRef items);

/// Input 0 as [rows, features] of `type`. A vector is one row.
Value readRows(GraphBuilder &graph, Node &node, ElementType type = ElementType::F32);
/// The attribute `name` as `count` rows that are as long as those of `x`, which is refined.
Value readMatrix(GraphBuilder &graph, Node &node, StringRef name, int64_t count, Value &x);
/// The product of each row of `x` with each row of `matrix`.
Value multiplyRows(GraphBuilder &graph, Value x, Value matrix);

/// In the order in which ONNX numbers them.
enum class Transform : uint8_t { None, Softmax, Logistic, SoftmaxZero, Probit };

Transform readTransform(Node &node);
/// Of [rows, columns]. A single column changes only under `Probit`.
Value transformScores(GraphBuilder &graph, Value scores, Transform transform);
/// The columns of two classes, from the second's `score`, which is a probability or else a margin.
Value completeScores(GraphBuilder &graph, Value score, Transform transform, bool isProbability);

class Classes {
public:
  /// From classlabels_strings, or else the attribute `integersName`.
  Classes(GraphBuilder &graph, Node &node, StringRef integersName);

  int64_t getCount() const { return std::ssize(names) + std::ssize(integers); }
  /// As text, in order.
  SmallVector<std::string> spell() const;
  /// The labels of the classes at `positions`, which is [rows, 1].
  Item getLabels(Value positions) const;
  /// The label of the first of the greatest scores in each row.
  Item getBest(Value scores) const;

private:
  GraphBuilder &graph;
  SmallVector<StringRef> names;
  SmallVector<int64_t> integers;
};

} // namespace tenon::onnx
