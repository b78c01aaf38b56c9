// Writes the JSON form of a graph as a person would: an input, a constant or a node on each line.
#include "compiler/import/graph/Graph.h"
#include "compiler/import/graph/JsonNumbers.h"
#include "compiler/import/graph/Spelling.h"

#include "llvm/Support/JSON.h"

namespace tenon::graph {
namespace {

constexpr int64_t valuesPerLine = 8;
constexpr unsigned itemIndent = 4;

std::string quote(StringRef text) {
  return llvm::formatv(
      "{0}", llvm::json::Value(llvm::json::isUTF8(text) ? text.str() : llvm::json::fixUTF8(text)));
}

template <typename Range, typename Format>
std::string formatList(const Range &items, Format format) {
  return "[" + llvm::join(llvm::map_to_vector(items, format), ", ") + "]";
}

std::string formatIntegers(ArrayRef<int64_t> integers) {
  return formatList(integers, llvm::itostr);
}

std::string formatExtent(const Expr &extent) {
  return extent.isConstant() ? printExtent(extent) : quote(printExtent(extent));
}

std::string formatExtents(ShapeRef shape) { return formatList(shape, formatExtent); }

void writeItem(const GraphNode &node, llvm::raw_ostream &stream, unsigned indent = itemIndent);

/// `indent` is that of the line on which the subgraph starts.
std::string formatSubgraph(const Subgraph &nested, unsigned indent) {
  std::string text = "{";
  llvm::raw_string_ostream stream(text);
  if (!nested.inputs.empty())
    stream << "\"inputs\": " << formatList(nested.inputs, quote) << ", ";
  stream << "\"nodes\": [\n";
  for (const GraphNode &node : nested.nodes) {
    writeItem(node, stream.indent(indent + 2) << '{', indent + 2);
    stream << (&node == &nested.nodes.back() ? "}\n" : "},\n");
  }
  stream.indent(indent) << "], \"outputs\": " << formatList(nested.outputs, quote) << '}';
  return text;
}

std::string formatAttribute(const AttributeValue &value, unsigned indent) {
  return std::visit(
      llvm::makeVisitor([](bool flag) { return llvm::toStringRef(flag).str(); },
                        [](int64_t integer) { return std::to_string(integer); },
                        [](double number) {
                          return formatScalar(
                              HostTensor::from<double>(ElementType::F64, {}, number), 0);
                        },
                        [](const std::string &text) { return quote(text); },
                        [](const Integers &integers) { return formatIntegers(integers); },
                        [](const Shape &shape) { return formatExtents(shape); },
                        [](const Expr &extent) { return formatExtent(extent); },
                        [&](const SubgraphRef &nested) { return formatSubgraph(*nested, indent); }),
      value);
}

void writeItem(const Input &input, llvm::raw_ostream &stream) {
  stream << "\"name\": " << quote(input.name) << ", \"type\": " << quote(getName(input.type))
         << ", \"shape\": " << formatExtents(input.shape);
}

void writeItem(const Constant &constant, llvm::raw_ostream &stream) {
  const HostTensor &tensor = constant.tensor;
  ElementType type = tensor.getElementType();
  writeItem(Input{constant.name, type, toShape(tensor.getShape())}, stream);
  stream << (constant.isWeight ? "" : ", \"weight\": false")
         << (constant.isStatistic ? ", \"statistic\": true" : "") << ", \"values\": [";
  int64_t count = tensor.getElementCount();
  HostTensor scalars(getRealType(type), count * (isComplex(type) ? 2 : 1), tensor.getData(),
                     nullptr);
  for (int64_t position : llvm::seq(count)) {
    bool startsLine = count > valuesPerLine && position % valuesPerLine == 0;
    stream << (position ? "," : "") << (startsLine ? "\n      " : position ? " " : "");
    if (isComplex(type))
      stream << '[' << formatScalar(scalars, 2 * position) << ", "
             << formatScalar(scalars, 2 * position + 1) << ']';
    else
      stream << formatScalar(scalars, position);
  }
  stream << ']';
}

void writeItem(const GraphNode &node, llvm::raw_ostream &stream, unsigned indent) {
  stream << "\"op\": " << quote(node.op);
  if (!node.inputs.empty())
    stream << ", \"inputs\": " << formatList(node.inputs, quote);
  if (!node.outputs.empty())
    stream << ", \"outputs\": " << formatList(node.outputs, quote);
  for (const auto &[name, value] : node.attributes)
    stream << ", " << quote(name) << ": " << formatAttribute(value, indent);
  if (!node.name.empty())
    stream << ", \"name\": " << quote(node.name);
  if (!node.origin.empty())
    stream << ", \"origin\": " << quote(node.origin);
}

template <typename T>
void writeSection(StringRef key, const std::vector<T> &items, llvm::raw_ostream &stream) {
  if (items.empty())
    return;
  stream << "  " << quote(key) << ": [\n";
  for (const T &item : items) {
    stream.indent(itemIndent) << '{';
    writeItem(item, stream);
    stream << (&item == &items.back() ? "}\n" : "},\n");
  }
  stream << "  ],\n";
}

} // namespace

void writeJson(const Graph &graph, llvm::raw_ostream &stream) {
  stream << "{\n  \"version\": " << formatVersion << ",\n";
  writeSection("inputs", graph.inputs, stream);
  writeSection("constants", graph.constants, stream);
  writeSection("nodes", graph.nodes, stream);
  stream << "  \"outputs\": " << formatList(graph.outputs, quote);
  auto formatLabels = [](const auto &labels) {
    return "\n    {\"output\": " + quote(labels.first) +
           ", \"names\": " + formatList(labels.second, quote) + "}";
  };
  if (!graph.labels.empty())
    stream << ",\n  \"labels\": ["
           << llvm::join(llvm::map_to_vector(graph.labels, formatLabels), ",") << "\n  ]";
  stream << "\n}\n";
}

} // namespace tenon::graph
