// What several families of operators on tensors use.
#pragma once

#include "compiler/import/decompose/Algebra.h"
#include "compiler/import/decompose/Movement.h"
#include "compiler/import/decompose/Padding.h"
#include "compiler/import/torch/Operators.h"

namespace tenon::torch {

using namespace algebra;
using enum Function;
using enum ElementType;

/// An argument in the type that the result is computed in.
inline Array getOperand(GraphBuilder &graph, Node &node, StringRef argument,
                        std::optional<double> fallback = {}) {
  return {graph, node.tensorAs(argument, node.getComputeType(), fallback)};
}
inline Array getOperand(GraphBuilder &graph, Node &node, size_t position = 0) {
  return getOperand(graph, node, node.getArgumentName(position));
}
/// `x` times an argument whose default is 1.
inline Array scaleBy(Node &node, StringRef argument, Array x) {
  return node.has(argument) ? x * Array(*x.graph, node.tensorAs(argument, x.getType())) : x;
}

/// An operator that is a formula of its first argument, or of its first two.
template <Array (*formula)(Array)>
Results importUnary(GraphBuilder &graph, Node &node) {
  return *formula(getOperand(graph, node));
}
template <Array (*formula)(Array, Array)>
Results importBinary(GraphBuilder &graph, Node &node) {
  Array x = getOperand(graph, node);
  return *formula(x, getOperand(graph, node, 1));
}

/// PyTorch lets an operator that works along an axis take a scalar for a vector.
inline Value atLeastVector(GraphBuilder &graph, Value x) {
  return rankOf(x) == 0 ? flatten(graph, x) : x;
}
/// Undoes that for a result of the rank of `self`.
inline Value restoreRank(GraphBuilder &graph, Node &node, Value result) {
  return rankOf(node.self()) == 0 ? graph.reshape(result, {}) : result;
}

inline Array logistic(Array x) {
  return isComplex(x.getType()) ? 1 / (1 + of(Exp, -x)) : of(Sigmoid, x);
}
/// That of a new tensor: `size`, or else that of `self`.
Shape getNewShape(Node &node);
/// The quotient, rounded down.
Array divideDown(Array x, Array y);
/// The norm of order `p` over `axes`, which remain.
Array vectorNorm(Array x, double p, Axes axes);
/// For each axis of `x`, the coordinates of the elements that are not zero.
SmallVector<Value> findCoordinates(GraphBuilder &graph, Node &node, Value x);
/// For a mode of padding other than "constant", or the name of such an operator.
Border getBorder(StringRef mode);
/// Kaiser's window, at positions from 0 to 1.
Array kaiser(Array position, double beta);

} // namespace tenon::torch
