// What the layers of torch.nn share: the layout [N, C, spatial...], windows, weights and dropout.
#pragma once

#include "compiler/import/decompose/Windows.h"
#include "compiler/import/torch/Operators.h"

namespace tenon::torch {

/// The 2 in "max_pool2d"; 0 for a name without such.
inline int64_t getSpatialRank(const Node &node) {
  size_t digit = node.getName().find_first_of("123");
  return digit == StringRef::npos ? 0 : node.getName()[digit] - '0';
}

/// [N, C, spatial...], or the same without N, as [N, spatial..., C] and back.
class ImageLayout {
public:
  ImageLayout(GraphBuilder &graph, Value x, int64_t spatialRank)
      : graph(graph), hasBatch(rankOf(x) == spatialRank + 2) {
    if (spatialRank < 1 || (!hasBatch && rankOf(x) != spatialRank + 1))
      graph.fail("the input is {0}, but must have channels and {1} spatial axes", typeOf(x).str(),
                 spatialRank);
  }

  Value enter(Value x) const { return graph.moveAxis(hasBatch ? x : graph.unsqueeze(x, 0), 1, -1); }
  Value leave(Value y) const {
    return hasBatch ? graph.moveAxis(y, -1, 1) : graph.squeeze(graph.moveAxis(y, -1, 1), 0);
  }

private:
  GraphBuilder &graph;
  bool hasBatch;
};

/// From the arguments stride, padding and dilation; nothing after an error. The stride of a pool is
/// its size by default.
std::optional<Window> readWindow(GraphBuilder &graph, Node &node, Axes sizes, bool isPool);

/// x times the transpose of `weight`, plus any `bias`.
inline Value applyLinear(GraphBuilder &graph, Value x, Value weight, Value bias) {
  Value product = graph.matmul(x, graph.moveAxis(weight, 0, -1));
  return bias ? graph.add(product, bias) : product;
}

/// In training mode.
Value applyDropout(GraphBuilder &graph, Node &node, Value x, double probability);

/// Tenon counts a negative index from the end, where these layers take it for an error.
inline Value refuseNegative(GraphBuilder &graph, Value indices, const Expr &count) {
  return graph.select(graph.map(Function::Lt, {indices, 0}), graph.dim(count), indices);
}

inline Value toNumber(GraphBuilder &graph, const Expr &value, ElementType type) {
  return graph.convert(graph.dim(value), type);
}

} // namespace tenon::torch
