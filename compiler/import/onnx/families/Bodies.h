// What the operators with subgraphs share.
#pragma once

#include "compiler/import/onnx/Operators.h"

namespace tenon::onnx {

/// Imports a node's subgraphs into regions, which hold only tensors.
class Bodies {
public:
  Bodies(GraphBuilder &graph, Node &node) : graph(graph), node(node) {}

  /// The outputs of the graph `name`, of which there must be `count`.
  Results buildItems(StringRef name, ArrayRef<Item> arguments, size_t count) {
    Results items = node.inlineSubgraph(name, arguments);
    hasReportedFault |=
        llvm::any_of(items, [](const Item &item) { return item.kind == Item::Failed; });
    if (items.size() != count)
      graph.fail("the graph \"{0}\" has {1} outputs but must have {2}", name, items.size(), count);
    return items;
  }

  /// The `count` outputs of the graph `name`, or after an error as many placeholders.
  SmallVector<Value> build(StringRef name, ArrayRef<Value> arguments, size_t count) {
    Results items = buildItems(name, llvm::to_vector_of<Item>(arguments), count);
    if (!llvm::all_of(items, [](const Item &item) { return item.tensor; }))
      graph.fail("only tensors can leave the graph \"{0}\" at run time, not sequences or optionals",
                 name);
    if (graph.hasFailed())
      return SmallVector<Value>(count, graph.dim(0));
    return llvm::map_to_vector(items, [](const Item &item) { return item.tensor; });
  }

  /// The node's results. A fault inside a body is not reported again as the node's.
  Results finish(ArrayRef<Value> values) {
    return finishItems(Results(values.begin(), values.end()));
  }
  Results finishItems(Results results) {
    if (!hasReportedFault)
      return results;
    graph.takeError();
    return Results(node.getOutputCount(), Item::Failed);
  }

private:
  GraphBuilder &graph;
  Node &node;
  bool hasReportedFault = false;
};

Results importLoop(GraphBuilder &graph, Node &node);

} // namespace tenon::onnx
