// Reads and writes .tenon files; schemas/graph.fbs has their layout.
#include "compiler/import/StoredShapes.h"
#include "compiler/import/graph/Graph.h"
#include "compiler/import/graph/Spelling.h"

#include "schemas/graph_generated.h"
#include "llvm/Support/Endian.h"

namespace tenon::graph {
namespace {

constexpr uint64_t dataAlignment = 64;
/// A subgraph is three tables down. With room to spare, the importer gets to name the node.
constexpr unsigned maxTableDepth = 3 * 2 * maxNesting;
constexpr size_t prefixSize = sizeof(flatbuffers::uoffset_t);

//===--- Reading ---===//

llvm::Error readShape(ArrayRef<std::string> extents, Shape &shape) {
  for (const std::string &extent : extents)
    if (llvm::Error error = parseExtent(extent).moveInto(shape.emplace_back()))
      return error;
  return llvm::Error::success();
}

llvm::Error read(const stored::InputT &stored, Input &input) {
  input.name = stored.name;
  if (llvm::Error error = findElementType(stored.type).moveInto(input.type))
    return error;
  return readShape(stored.shape, input.shape);
}

llvm::Error read(const stored::ConstantT &stored, Constant &constant, StringRef data,
                 const std::shared_ptr<llvm::MemoryBuffer> &file) {
  llvm::Expected<ElementType> type = findElementType(stored.type);
  if (!type)
    return type.takeError();
  llvm::Expected<uint64_t> size = checkShape(*type, stored.shape);
  if (!size)
    return size.takeError();
  if (*size != stored.size)
    return makeError("it has {0} bytes, which is not the size of {1}", stored.size,
                     describe(*type, stored.shape));
  if (stored.offset % dataAlignment != 0)
    return makeError("its offset is not a multiple of {0}", dataAlignment);
  if (stored.offset > data.size() || stored.size > data.size() - stored.offset)
    return makeError("its data lies past the end of the file, which is cut short");
  StringRef bytes = data.substr(stored.offset, stored.size);
  if (*type == ElementType::Bool && bytes.find_first_not_of(StringRef("\0\1", 2)) != bytes.npos)
    return makeError("a bool is neither 0 nor 1");
  constant = {stored.name, HostTensor(*type, stored.shape, bytes.data(), file), stored.weight,
              stored.statistic};
  return llvm::Error::success();
}

llvm::Error read(const stored::NodeT &stored, GraphNode &node);

template <typename Stored, typename T, typename... Context>
llvm::Error readAll(StringRef kind, const std::vector<std::unique_ptr<Stored>> &stored,
                    std::vector<T> &items, const Context &...context) {
  for (auto [position, item] : llvm::enumerate(stored))
    if (llvm::Error error = read(*item, items.emplace_back(), context...))
      return makeError("{0} {1}: {2}", kind,
                       item->name.empty() ? std::to_string(position) : '"' + item->name + '"',
                       llvm::toString(std::move(error)));
  return llvm::Error::success();
}

llvm::Error read(const stored::SubgraphT &stored, AttributeValue &value) {
  auto nested = std::make_shared<Subgraph>(Subgraph{stored.inputs, {}, stored.outputs});
  value = nested;
  return readAll("node", stored.nodes, nested->nodes);
}

llvm::Error read(const stored::AttributeT &stored, AttributeValue &value) {
  const stored::ValueUnion &held = stored.value;
  if (const auto *flag = held.AsFlag())
    value = flag->value;
  else if (const auto *integer = held.AsInteger())
    value = integer->value;
  else if (const auto *number = held.AsNumber())
    value = number->value;
  else if (const auto *text = held.AsText())
    value = text->value;
  else if (const auto *integers = held.AsIntegers())
    value = Integers(ArrayRef(integers->values));
  else if (const auto *extents = held.AsExtents())
    return readShape(extents->values, value.emplace<Shape>());
  else if (const auto *extent = held.AsExtent())
    return parseExtent(extent->value).moveInto(value.emplace<Expr>());
  else if (const auto *nested = held.AsSubgraph())
    return read(*nested, value);
  else
    return makeError("\"{0}\" has a kind of value that needs a newer Tenon", stored.name);
  return llvm::Error::success();
}

llvm::Error read(const stored::NodeT &stored, GraphNode &node) {
  node = {stored.op, stored.inputs, stored.outputs, {}, stored.name, stored.origin};
  for (const auto &attribute : stored.attributes)
    if (llvm::Error error =
            read(*attribute, node.attributes.emplace_back(attribute->name, false).second))
      return error;
  return llvm::Error::success();
}

/// What the verifier leaves open about the names and lists that unpacking copies.
struct Survey {
  explicit Survey(const stored::Graph &graph) {
    add(graph.inputs(), graph.constants(), graph.nodes(), graph.outputs(), graph.labels());
  }

  template <typename... Parts>
  void add(const Parts *...parts) {
    ((parts ? visit(*parts) : void()), ...);
  }

  void visit(const flatbuffers::String &text) { bytes += sizeof(std::string) + text.size(); }
  void visit(const flatbuffers::Vector<int64_t> &list) {
    bytes += list.size() * sizeof(int64_t);
    isAligned &= list.size() == 0 || llvm::isAddrAligned(llvm::Align::Of<int64_t>(), list.Data());
  }
  template <typename T>
  void visit(const flatbuffers::Vector<flatbuffers::Offset<T>> &list) {
    for (const T *item : list)
      add(item);
  }
  void visit(const stored::Input &input) { add(input.name(), input.type(), input.shape()); }
  void visit(const stored::Constant &constant) {
    add(constant.name(), constant.type(), constant.shape());
  }
  void visit(const stored::Node &node) {
    add(node.op(), node.inputs(), node.outputs(), node.attributes(), node.name(), node.origin());
  }
  void visit(const stored::Attribute &held) {
    add(held.name(), held.value_as_Text(), held.value_as_Integers(), held.value_as_Extents(),
        held.value_as_Extent(), held.value_as_Subgraph());
  }
  void visit(const stored::Labels &labels) { add(labels.output(), labels.names()); }
  void visit(const stored::Text &text) { add(text.value()); }
  void visit(const stored::Integers &list) { add(list.values()); }
  void visit(const stored::Extents &list) { add(list.values()); }
  void visit(const stored::Extent &extent) { add(extent.value()); }
  void visit(const stored::Subgraph &nested) {
    add(nested.inputs(), nested.nodes(), nested.outputs());
  }

  uint64_t bytes = 0; ///< any number of tables may share a name or a list
  bool isAligned = true;
};

llvm::Error readFile(const std::shared_ptr<llvm::MemoryBuffer> &file, Graph &graph) {
  StringRef contents = file->getBuffer();
  uint64_t size = prefixSize + llvm::support::endian::read32le(contents.data());
  if (size > contents.size() || size >= FLATBUFFERS_MAX_BUFFER_SIZE)
    return makeError("this graph is cut short: the file has {0} bytes of at least {1}",
                     contents.size(), size);
  // A table takes four bytes at least, unless a damaged file makes many offsets lead to one.
  flatbuffers::Verifier verifier(contents.bytes_begin(), size, maxTableDepth,
                                 /*max_tables=*/size / 4);
  if (!stored::VerifySizePrefixedFileBuffer(verifier))
    return makeError(
        "this graph is damaged: its FlatBuffer does not verify, or is nested more than {0} deep",
        maxNesting);
  const stored::File *root = stored::GetSizePrefixedFile(contents.data());
  if (llvm::Error error = checkVersion(root->version()))
    return error;

  Survey survey(*root->graph());
  if (!survey.isAligned)
    return makeError("this graph is damaged: a list of numbers is not aligned");
  if (int64_t(survey.bytes) > getMaxUnpackedBytes(int64_t(size)))
    return makeError("this graph is damaged: it uses the same long names or lists over and over");

  stored::GraphT stored;
  root->graph()->UnPackTo(&stored);
  graph.version = root->version();
  graph.outputs = stored.outputs;
  for (const auto &labels : stored.labels)
    graph.labels[labels->output] = labels->names;
  graph.fileSize = contents.size();
  StringRef data = contents.substr(llvm::alignTo(size, dataAlignment));
  if (llvm::Error error = readAll("input", stored.inputs, graph.inputs))
    return error;
  if (llvm::Error error = readAll("constant", stored.constants, graph.constants, data, file))
    return error;
  return readAll("node", stored.nodes, graph.nodes);
}

//===--- Writing ---===//

template <typename T>
T &append(std::vector<std::unique_ptr<T>> &items) {
  return *items.emplace_back(std::make_unique<T>());
}

std::vector<std::string> printShape(ShapeRef shape) {
  std::vector<std::string> extents;
  llvm::append_range(extents, llvm::map_range(shape, printExtent));
  return extents;
}

void store(const GraphNode &node, stored::NodeT &stored);

void store(const Subgraph &nested, stored::ValueUnion &held) {
  stored::SubgraphT stored;
  stored.inputs = nested.inputs;
  for (const GraphNode &node : nested.nodes)
    store(node, append(stored.nodes));
  stored.outputs = nested.outputs;
  held.Set(std::move(stored));
}

void store(const AttributeValue &value, stored::ValueUnion &held) {
  std::visit(
      llvm::makeVisitor(
          [&](bool flag) { held.Set(stored::FlagT{{}, flag}); },
          [&](int64_t integer) { held.Set(stored::IntegerT{{}, integer}); },
          [&](double number) { held.Set(stored::NumberT{{}, number}); },
          [&](const std::string &text) { held.Set(stored::TextT{{}, text}); },
          [&](const Integers &list) { held.Set(stored::IntegersT{{}, ArrayRef(list).vec()}); },
          [&](const Shape &shape) { held.Set(stored::ExtentsT{{}, printShape(shape)}); },
          [&](const Expr &extent) { held.Set(stored::ExtentT{{}, printExtent(extent)}); },
          [&](const SubgraphRef &nested) { store(*nested, held); }),
      value);
}

void store(const GraphNode &node, stored::NodeT &stored) {
  stored.op = node.op;
  stored.inputs = node.inputs;
  stored.outputs = node.outputs;
  stored.name = node.name;
  stored.origin = node.origin;
  for (const auto &[name, value] : node.attributes) {
    stored::AttributeT &attribute = append(stored.attributes);
    attribute.name = name;
    store(value, attribute.value);
  }
}

} // namespace

bool isBinaryGraph(StringRef contents) {
  return contents.substr(2 * prefixSize).starts_with(stored::FileIdentifier());
}

llvm::Expected<Graph> readBinary(const std::shared_ptr<llvm::MemoryBuffer> &file) {
  Graph graph;
  if (llvm::Error error = readFile(file, graph))
    return makeError("{0}: {1}", file->getBufferIdentifier(), llvm::toString(std::move(error)));
  return graph;
}

void writeBinary(const Graph &graph, llvm::raw_ostream &stream) {
  stored::GraphT stored;
  for (const Input &input : graph.inputs)
    append(stored.inputs) = {{}, input.name, getName(input.type).str(), printShape(input.shape)};
  uint64_t offset = 0;
  for (const auto &[name, tensor, isWeight, isStatistic] : graph.constants) {
    uint64_t size = tensor.getBytes().size();
    append(stored.constants) = {{},
                                name,
                                getName(tensor.getElementType()).str(),
                                tensor.getShape(),
                                offset,
                                size,
                                isWeight,
                                isStatistic};
    offset += llvm::alignTo(size, dataAlignment);
  }
  for (const GraphNode &node : graph.nodes)
    store(node, append(stored.nodes));
  stored.outputs = graph.outputs;
  for (const auto &[output, names] : graph.labels) {
    stored::LabelsT &labels = append(stored.labels);
    labels.output = output;
    labels.names = names;
  }

  flatbuffers::FlatBufferBuilder builder;
  stored::FinishSizePrefixedFileBuffer(
      builder, stored::CreateFile(builder, formatVersion, stored::Graph::Pack(builder, &stored)));
  auto writeAligned = [&](const void *bytes, size_t size) {
    stream.write(static_cast<const char *>(bytes), size);
    stream.write_zeros(llvm::alignTo(size, dataAlignment) - size);
  };
  writeAligned(builder.GetBufferPointer(), builder.GetSize());
  for (const Constant &constant : graph.constants)
    writeAligned(constant.tensor.getData(), constant.tensor.getBytes().size());
}

} // namespace tenon::graph
