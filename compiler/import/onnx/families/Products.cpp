// Matrix products and determinants.
#include "compiler/import/decompose/Algorithms.h"
#include "compiler/import/decompose/Einsum.h"
#include "compiler/import/onnx/Operators.h"

namespace tenon::onnx {
namespace {

Results importMatMul(GraphBuilder &graph, Node &node) {
  SmallVector<Value> inputs = node.uniformInputs();
  return graph.matmul(inputs[0], inputs[1]);
}

/// An integer tensor may have a fractional factor.
Value scale(GraphBuilder &graph, Value x, double factor) {
  if (factor == 1)
    return x;
  return graph.mul(isInteger(elementTypeOf(x)) && factor != std::trunc(factor)
                       ? graph.convert(x, ElementType::F64)
                       : x,
                   factor);
}

Results importGemm(GraphBuilder &graph, Node &node) {
  node.ignore({"broadcast"});
  ElementType type = elementTypeOf(node.uniformInputs()[0]);
  auto getMatrix = [&](size_t index, StringRef flag) {
    Value x = index == 0 && node.getOpset() >= 29 ? node.input(0) : node.input(index, 2);
    return node.getFlag(flag) && rankOf(x) > 1 ? graph.moveAxis(x, -1, -2) : x;
  };
  Value a = getMatrix(0, "transA"), b = getMatrix(1, "transB");
  Value result = scale(graph, graph.matmul(a, b), node.getFloat("alpha", 1));
  if (double beta = node.getFloat("beta", 1); node.hasInput(2) && beta != 0)
    result = graph.add(result, graph.broadcast(scale(graph, node.input(2), beta), shapeOf(result)));
  return graph.convert(result, type);
}

/// Each selection is a row times the matrix of its group, which is read where it lies.
Results importGroupedMatMul(GraphBuilder &graph, Node &node) {
  Value x = node.input(0, 2), weights = node.input(1, 3), groups = node.input(2, 2);
  bool isTransposed = node.getFlag("transB");
  graph.unify(graph.extent(x, 1), graph.extent(weights, isTransposed ? 2 : 1),
              "the input has {0} columns but the weights take {1}");
  Value rows = graph.unsqueeze(widen(graph, x), {1, isTransposed ? 2 : 3});
  int64_t depth = isTransposed ? 3 : 2;
  Value products = graph.mul(rows, graph.take(weights, groups, 0));
  Value result = graph.squeeze(graph.reduce(Function::Add, products, depth), depth);
  if (node.hasInput(3))
    result = graph.add(result, graph.take(node.input(3, 2), groups, 0));
  return graph.convert(result, elementTypeOf(x));
}

Results importEinsum(GraphBuilder &graph, Node &node) {
  return einsum(graph, node.getString("equation"), node.uniformInputs());
}

Results importDet(GraphBuilder &graph, Node &node) { return determinant(graph, node.input(0)); }

// clang-format off
const Operator operators[] = {
    {"Det",           since(11), 1,          importDet},
    {"Einsum",        since(12), atLeast(1), importEinsum, "Contracts from left to right."},
    {"Gemm",          since(1),  {2, 3},     importGemm},
    {"GroupedMatMul", since(29), {3, 4},     importGroupedMatMul},
    {"MatMul",        since(1),  2,          importMatMul},
};
// clang-format on

} // namespace

const Family productFamily{"Linear algebra", operators};

} // namespace tenon::onnx
