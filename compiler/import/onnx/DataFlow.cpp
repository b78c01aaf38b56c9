// The walks keep their own lists, since graphs can be far deeper than the machine's stack.
#include "compiler/import/onnx/DataFlow.h"

namespace tenon::onnx {

DataFlow::DataFlow(const GraphProto &graph, const Scope &scope)
    : scope(scope), outputs(llvm::from_range, scope.outputs) {
  add(graph, std::nullopt);
  for (auto [index, vertex] : llvm::enumerate(vertices)) {
    for (StringRef name : vertex.results)
      producers[name] = index;
    for (StringRef name : vertex.isLive ? ArrayRef(vertex.reads) : ArrayRef<StringRef>())
      readers[name].push_back(index);
  }
}

// The parser has limited how deep subgraphs nest.
void DataFlow::add(const GraphProto &graph, std::optional<bool> isLive) {
  for (const NodeProto &node : graph.node()) {
    auto isImported = [&](StringRef name) { return scope.find(name); };
    Vertex vertex{&node, isLive ? *isLive : llvm::any_of(node.output(), isImported)};
    StringRef type = node.op_type();
    for (auto [position, name] : llvm::enumerate(node.input()))
      if (!name.empty() && type != "Shape" && type != "Size" && (type != "CastLike" || !position))
        vertex.reads.emplace_back(name);
    for (const std::string &name : node.output())
      if (!name.empty())
        vertex.results.emplace_back(name);
    for (const AttributeProto &attribute : node.attribute()) {
      add(attribute.g(), vertex.isLive);
      for (const ValueInfoProto &output : attribute.g().output())
        vertex.reads.emplace_back(output.name());
      for (const ValueInfoProto &input : attribute.g().input())
        vertex.results.emplace_back(input.name());
    }
    vertices.push_back(std::move(vertex));
  }
}

const DataFlow::Vertex *DataFlow::getProducer(StringRef name) const {
  auto found = producers.find(name);
  return found == producers.end() ? nullptr : &vertices[found->second];
}

SmallVector<const DataFlow::Vertex *> DataFlow::getReaders(StringRef name) const {
  return llvm::map_to_vector(readers.lookup(name), [&](size_t index) { return &vertices[index]; });
}

ConstantOp DataFlow::getWeight(StringRef name) const {
  const Item *item = scope.find(name);
  auto constant = item && item->tensor ? item->tensor.getDefiningOp<ConstantOp>() : nullptr;
  return constant && constant.getWeight() == name ? constant : nullptr;
}

bool DataFlow::isFloat(StringRef name) const {
  // The types in subgraphs and sequences are not at hand.
  const Item *item = scope.find(name);
  return !item || !item->tensor || tenon::isFloat(getRealType(elementTypeOf(item->tensor)));
}

SmallVector<StringRef> DataFlow::walkBack(ArrayRef<StringRef> names, Names &seen) const {
  SmallVector<StringRef> found;
  llvm::DenseSet<const Vertex *> passed;
  auto visit = [&](StringRef name) {
    if (isFloat(name) && seen.insert(name).second)
      found.push_back(name);
  };
  llvm::for_each(names, visit);
  for (size_t next = 0; next < found.size(); ++next) // NOLINT(modernize-loop-convert): it grows
    if (const Vertex *producer = getProducer(found[next]);
        producer && passed.insert(producer).second)
      llvm::for_each(producer->reads, visit);
  return found;
}

SmallVector<StringRef> DataFlow::walkOn(ArrayRef<StringRef> names, Names &seen) const {
  SmallVector<StringRef> found;
  llvm::DenseSet<const Vertex *> passed;
  auto visit = [&](StringRef name) {
    if (seen.insert(name).second)
      found.push_back(name);
  };
  llvm::for_each(names, visit);
  for (size_t next = 0; next < found.size(); ++next) // NOLINT(modernize-loop-convert): it grows
    for (const Vertex *reader : getReaders(found[next]))
      if (passed.insert(reader).second)
        llvm::for_each(reader->results, visit);
  return found;
}

} // namespace tenon::onnx
