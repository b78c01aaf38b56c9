// A depth-first search with its own stack, since graphs can be far deeper than the machine's.
#include "compiler/import/onnx/NodeOrder.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/STLExtras.h"

namespace tenon::onnx {

using llvm::StringRef;

/// Appends the node's inputs, and the names that its subgraphs take from outside. The parser has
/// limited how deep those nest.
static void collectReads(const NodeProto &node, std::vector<StringRef> &reads) {
  for (StringRef input : node.input())
    if (!input.empty())
      reads.push_back(input);
  for (const AttributeProto &attribute : node.attribute()) {
    const GraphProto &graph = attribute.g();
    std::vector<StringRef> inner;
    llvm::DenseSet<StringRef> local;
    for (const ValueInfoProto &input : graph.input())
      local.insert(input.name());
    for (const TensorProto &initializer : graph.initializer())
      local.insert(initializer.name());
    for (const NodeProto &nested : graph.node()) {
      collectReads(nested, inner);
      local.insert_range(nested.output());
    }
    for (const ValueInfoProto &output : graph.output())
      inner.emplace_back(output.name());
    llvm::copy_if(inner, std::back_inserter(reads),
                  [&](StringRef name) { return !local.contains(name); });
  }
}

NodeOrder orderNodes(const NodeList &nodes, llvm::ArrayRef<StringRef> outputs) {
  enum State : uint8_t { Unneeded, Needed, Open, Done };
  struct Vertex {
    std::vector<StringRef> reads;
    size_t nextRead = 0;
    State state = Unneeded;
  };
  NodeOrder order;
  std::vector<Vertex> vertices(nodes.size());
  llvm::DenseMap<StringRef, int> producers;
  for (int index : llvm::seq(nodes.size()))
    for (StringRef name : nodes[index].output())
      if (!name.empty() && !producers.try_emplace(name, index).second)
        order.repeats.emplace_back(&nodes[index], name);

  order.shapedNames.insert_range(outputs);
  for (std::vector<StringRef> pending = outputs; !pending.empty();) {
    StringRef name = pending.back();
    pending.pop_back();
    order.usedNames.insert(name);
    auto producer = producers.find(name);
    if (producer == producers.end() || vertices[producer->second].state == Needed)
      continue;
    Vertex &vertex = vertices[producer->second];
    vertex.state = Needed;
    collectReads(nodes[producer->second], vertex.reads);
    llvm::append_range(pending, vertex.reads);
    bool isReshape =
        nodes[producer->second].op_type() == "Reshape" && nodes[producer->second].domain().empty();
    order.shapedNames.insert_range(
        llvm::ArrayRef(vertex.reads).drop_front(isReshape && !vertex.reads.empty()));
  }

  for (int root : llvm::seq(nodes.size())) {
    if (vertices[root].state != Needed)
      continue;
    for (llvm::SmallVector<int> stack{root}; !stack.empty();) {
      Vertex &vertex = vertices[stack.back()];
      vertex.state = Open;
      if (vertex.nextRead == vertex.reads.size()) {
        vertex.state = Done;
        order.nodes.push_back(&nodes[stack.pop_back_val()]);
      } else if (auto producer = producers.find(vertex.reads[vertex.nextRead++]);
                 producer != producers.end()) {
        if (vertices[producer->second].state == Needed)
          stack.push_back(producer->second);
        else if (vertices[producer->second].state == Open)
          order.cycles.emplace_back(&nodes[stack.back()], producer->first);
      }
    }
  }
  return order;
}

} // namespace tenon::onnx
