// Hyper-connections: several residual streams side by side, and the gates between them and a layer.
#include "compiler/import/onnx/microsoft/Families.h"

namespace tenon::onnx::microsoft {
namespace {

using enum Function;

/// Input 0 as [..., branches, features].
Value readStreams(GraphBuilder &graph, Node &node) {
  Value x = widen(graph, node.input(0));
  int64_t branches = node.getInt("num_branches", 0);
  if (branches < 0 || rankOf(x) < (branches ? 1 : 2))
    return graph.fail("the streams need an axis of branches, or a positive num_branches");
  return branches == 0 ? x
                       : reshapeAxes(graph, x, rankOf(x) - 1, 1,
                                     {branches, floorDiv(graph.extent(x, -1), branches)});
}

/// A gate has one value for each branch, or one for each feature of each.
Value readGate(GraphBuilder &graph, Node &node, size_t index, Value streams) {
  Value gate = node.input(index);
  if (!graph.hasFailed() && rankOf(gate) + 1 == rankOf(streams))
    gate = graph.extent(gate, -1) == graph.extent(streams, -2)
               ? graph.unsqueeze(gate, -1)
               : graph.reshape(gate, shapeOf(streams));
  return graph.broadcast(gate, shapeOf(streams));
}

Value restore(GraphBuilder &graph, Node &node, Value streams) {
  return graph.convert(graph.reshape(streams, shapeOf(node.input(0))),
                       elementTypeOf(node.input(0)));
}

/// `scale` is null, or has a value for each feature, of one branch or of all.
Value normalizeBranches(GraphBuilder &graph, Node &node, Value streams, Value scale) {
  Value y = graph.normalize(streams, graph.normalizeAxis(-1, rankOf(streams)),
                            node.getFloat("epsilon", 1e-5F), /*centered=*/false);
  if (!scale || graph.hasFailed())
    return y;
  if (elementCountOf(scale) != graph.extent(y, -1))
    scale = graph.reshape(scale, {graph.extent(y, -2), graph.extent(y, -1)});
  return graph.mul(y, graph.broadcast(scale, shapeOf(y)));
}

Results importBranchNorm(GraphBuilder &graph, Node &node) {
  Value streams = readStreams(graph, node);
  return restore(graph, node, normalizeBranches(graph, node, streams, node.optionalInput(1)));
}

Results importPreMix(GraphBuilder &graph, Node &node) {
  Value streams = readStreams(graph, node);
  int64_t axis = graph.normalizeAxis(-2, rankOf(streams));
  Value sums = graph.reduce(Add, graph.mul(streams, readGate(graph, node, 1, streams)), axis);
  return graph.convert(graph.mul(graph.squeeze(sums, axis), node.getFloat("reduction_scale", 1)),
                       elementTypeOf(node.input(0)));
}

Results importPostMix(GraphBuilder &graph, Node &node) {
  Value streams = readStreams(graph, node);
  Value news = graph.broadcast(graph.unsqueeze(widen(graph, node.input(1)), -2), shapeOf(streams));
  news = graph.mul(news, readGate(graph, node, 2, streams));
  if (node.hasInput(3))
    streams = graph.matmul(graph.moveAxis(widen(graph, node.input(3)), -1, -2), streams);
  return restore(graph, node, graph.add(streams, news));
}

/// The value goes to each branch as far as its key and its query agree.
Results importEngramGate(GraphBuilder &graph, Node &node) {
  auto read = [&](size_t index, size_t scale) {
    return normalizeBranches(graph, node, widen(graph, node.input(index, 4)), node.input(scale, 2));
  };
  Value key = read(0, 3), score = graph.reduce(Add, graph.mul(key, read(1, 4)), 3);
  Value count = graph.convert(graph.dim(graph.extent(key, 3)), elementTypeOf(score));
  score = graph.div(score, graph.map(Sqrt, {count}));
  Value root = graph.map(Sqrt, {graph.bound(Max, graph.map(Abs, {score}), 1e-6)});
  Value gate = graph.map(Sigmoid, {graph.mul(graph.map(Sign, {score}), root)});
  Value gated = graph.mul(gate, graph.unsqueeze(node.input(2, 3), 2));
  Results results = restore(graph, node, gated);
  if (node.isOutputUsed(1))
    results.push_back(
        restore(graph, node, normalizeBranches(graph, node, gated, node.input(5, 2))));
  return results;
}

// clang-format off
const Operator operators[] = {
    {"BranchwiseRMSNorm",      1, {1, 2}, importBranchNorm},
    {"EngramGate",             1, {5, 6}, importEngramGate},
    {"HyperConnectionPostMix", 1, {3, 4}, importPostMix},
    {"HyperConnectionPreMix",  1, 2,      importPreMix},
};
// clang-format on

} // namespace

const Family branchFamily{"Residual streams", operators};

} // namespace tenon::onnx::microsoft
