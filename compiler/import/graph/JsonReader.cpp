// Reads the JSON form of a graph: which keys each of its objects has, and what they mean.
#include "compiler/import/graph/JsonReader.h"

#include "compiler/import/StoredShapes.h"
#include "compiler/import/graph/OpTable.h"
#include "compiler/import/graph/Spelling.h"

namespace tenon::graph {

static constexpr StringRef nodeKeys[] = {"op", "inputs", "outputs", "name", "origin"};

StringRef dropByteOrderMark(StringRef contents) {
  contents.consume_front("\xef\xbb\xbf");
  return contents;
}

llvm::Expected<Graph> JsonReader::read(Json root) {
  Object object = getObject(root, "the graph");
  Graph graph{.fileSize = root.getText().size()};
  if (std::optional<Json> version = object.find("version")) {
    graph.version = getInteger(*version, "\"version\"", formatVersion);
    check(*version, checkVersion(graph.version));
  }
  if (!hasFaults() && !object.find("nodes") && !object.find("outputs"))
    fail(root, "this JSON is not a Tenon graph: it has no \"nodes\" or \"outputs\"");

  if (!hasFaults()) {
    checkKeys(object, {"version", "inputs", "constants", "nodes", "outputs", "labels"});
    forEach(object, "inputs", [&](Json item) { graph.inputs.push_back(readInput(item)); });
    forEach(object, "constants", [&](Json item) { graph.constants.push_back(readConstant(item)); });
    forEach(object, "nodes", [&](Json item) { graph.nodes.push_back(readNode(item)); });
    graph.outputs = getNames(object, "outputs");
    forEach(object, "labels", [&](Json item) {
      Object labels = getObject(item, "an entry of \"labels\"");
      checkKeys(labels, {"output", "names"});
      graph.labels[getText(require(labels, "output"), "\"output\"")] = getNames(labels, "names");
    });
  }
  if (hasFaults())
    return takeFaults();
  return graph;
}

//===--- Inputs and constants ---===//

Input JsonReader::readInput(Json value) {
  Object object = getObject(value, "an input");
  checkKeys(object, {"name", "type", "shape"});
  Input input{getText(require(object, "name"), "\"name\""), getType(object)};
  if (std::optional<Json> shape = require(object, "shape"))
    input.shape = getExtents(*shape, "\"shape\"");
  return input;
}

/// A flat list may take any shape of its size; nested ones have theirs already.
static bool canTakeShape(const HostTensor &tensor, Axes shape) {
  return countElements(shape) == tensor.getElementCount() &&
         (tensor.getShape().size() <= 1 || tensor.getShape() == shape);
}

Constant JsonReader::readConstant(Json value) {
  Object object = getObject(value, "a constant");
  checkKeys(object, {"name", "type", "shape", "values", "weight", "statistic"});
  Constant constant{getText(require(object, "name"), "\"name\"")};
  if (std::optional<Json> isWeight = object.find("weight"))
    constant.isWeight = getFlag(*isWeight, "\"weight\"");
  if (std::optional<Json> isStatistic = object.find("statistic"))
    constant.isStatistic = getFlag(*isStatistic, "\"statistic\"");
  ElementType type = getType(object);
  std::optional<Json> values = require(object, "values");
  std::optional<HostTensor> tensor = values ? getTensor(*values, type) : std::nullopt;
  if (!tensor)
    return constant;

  std::optional<Json> declared = object.find("shape");
  Integers shape = declared ? getIntegers(*declared, "\"shape\"") : Integers(tensor->getShape());
  if (llvm::Error error = checkShape(type, shape).takeError())
    fail(*values, "constant \"" + constant.name + "\": " + llvm::toString(std::move(error)));
  else if (canTakeShape(*tensor, shape))
    constant.tensor = tensor->reshape(shape);
  else
    fail(*values, "constant \"" + constant.name + "\" has the shape " + toString(toShape(shape)) +
                      ", but its values are " + toString(toShape(tensor->getShape())));
  return constant;
}

//===--- Nodes ---===//

SubgraphRef JsonReader::readSubgraph(Json value, const Twine &role) {
  Object object = getObject(value, role);
  checkKeys(object, {"inputs", "nodes", "outputs"});
  Subgraph nested{getNames(object, "inputs"), {}, getNames(object, "outputs")};
  forEach(object, "nodes", [&](Json item) { nested.nodes.push_back(readNode(item)); });
  return std::make_shared<const Subgraph>(std::move(nested));
}

AttributeValue JsonReader::readAttribute(Json value, AttributeKind kind, const Twine &role) {
  bool isExtent = kind == AttributeKind::Extent || kind == AttributeKind::Extents;
  if (takesReferences && !isExtent && value.isString() && value.getString().starts_with('@'))
    return value.getString();
  switch (kind) {
  case AttributeKind::Flag:
    return getFlag(value, role);
  case AttributeKind::Integer:
    return getInteger(value, role);
  case AttributeKind::Number:
    return getNumber(value, role);
  case AttributeKind::Text:
    return getText(value, role);
  case AttributeKind::Integers:
    return getIntegers(value, role);
  case AttributeKind::Extents:
    return getExtents(value, role);
  case AttributeKind::Extent:
    return getExtent(value);
  case AttributeKind::Subgraph:
    return readSubgraph(value, role);
  }
  llvm_unreachable("every kind is handled");
}

GraphNode JsonReader::readNode(Json value) {
  Object object = getObject(value, "a node");
  std::optional<Json> op = require(object, "op");
  GraphNode node{.op = getText(op, "\"op\""),
                 .inputs = getNames(object, "inputs"),
                 .outputs = getNames(object, "outputs"),
                 .name = getText(object.find("name"), "\"name\""),
                 .origin = getText(object.find("origin"), "\"origin\"")};
  if (!op || !op->isString())
    return node;
  llvm::Expected<const OpSpec &> spec = findOp(node.op);
  if (!spec) {
    check(*op, spec.takeError());
    return node;
  }
  for (auto [key, item] : object.members) {
    std::string name = key.getString();
    if (llvm::is_contained(nodeKeys, name))
      continue;
    if (llvm::Expected<const AttributeSpec &> attribute = spec->findAttribute(name, nodeKeys))
      node.attributes.emplace_back(name, readAttribute(item, attribute->kind, key.getText()));
    else
      check(key, attribute.takeError());
  }
  return node;
}

bool isJsonGraph(StringRef contents) {
  StringRef text = dropByteOrderMark(contents).ltrim();
  // A comment is not JSON, but the reader says so better than that of ONNX would.
  return text.starts_with("{") || text.starts_with("[") || text.starts_with("/");
}

llvm::Expected<Graph> readJson(const llvm::MemoryBuffer &file) {
  StringRef path = file.getBufferIdentifier(), document = dropByteOrderMark(file.getBuffer());
  llvm::Expected<Json> root = Json::parse(document);
  if (!root)
    return makeError("{0}: {1}", path, llvm::toString(root.takeError()));
  return JsonReader(path, document).read(*root);
}

} // namespace tenon::graph
