// The table of the graph format's ops, and the part of the manual that is made from it.
#include "compiler/import/graph/OpTable.h"

#include "test/unit/Catch.h"

namespace tenon::graph {
namespace {

std::string describeAttributes(const OpSpec &op) {
  SmallVector<std::string> parts;
  for (const AttributeSpec &attribute : op.attributes) {
    parts.push_back(llvm::formatv("`{0}`: {1}", attribute.name, describeKind(attribute.kind)));
    if (!attribute.byDefault.empty())
      parts.back() += llvm::formatv(" (default: {0})", attribute.byDefault);
  }
  return llvm::join(parts, "<br>");
}

std::string describeTypes(const FunctionInfo &function) {
  SmallVector<StringRef> families;
  for (auto [type, family] :
       {std::pair<ElementType, StringRef>(ElementType::Bool, "bool"),
        {ElementType::I32, "integers"},
        {ElementType::F32, function.accepts(ElementType::F16) ? "floats" : "f32, f64"},
        {ElementType::Complex64, "complex"}})
    if (function.accepts(type))
      families.push_back(family);
  return llvm::join(families, ", ");
}

std::string renderTables() {
  std::string text = "\n| Op | Inputs | Outputs | Attributes | Meaning |\n|---|---|---|---|---|\n";
  std::map<std::pair<size_t, std::string>, SmallVector<StringRef>> functions;
  for (const OpSpec &op : getAllOps()) {
    if (op.meaning.empty())
      functions[{op.inputs.least, describeTypes(getInfo(*parseFunction(op.name)))}].push_back(
          op.name);
    else
      text += llvm::formatv("| `{0}` | {1} | {2} | {3} | {4} |\n", op.name, op.inputs.str(),
                            op.outputs.str(), describeAttributes(op), op.meaning);
  }
  text += "\n| Elementwise ops | Inputs | Types |\n|---|---|---|\n";
  for (const auto &[signature, names] : functions)
    text += llvm::formatv("| `{0}` | {1} | {2} |\n", llvm::join(names, "`, `"), signature.first,
                          signature.second);
  return text + "\n";
}

TEST_CASE("the manual has the table of ops") {
  auto file = llvm::MemoryBuffer::getFile(TENON_GRAPH_MANUAL);
  REQUIRE(file);
  std::string manual = (*file)->getBuffer().str();
  StringRef opening = "tenon_graph_test -->\n";
  size_t start = manual.find(opening) + opening.size(), end = manual.find("<!-- End of", start);
  REQUIRE(end != std::string::npos);
  if (!std::getenv("TENON_UPDATE_DOCS")) {
    CHECK(manual.substr(start, end - start) == renderTables());
    return;
  }
  std::error_code code;
  llvm::raw_fd_ostream(TENON_GRAPH_MANUAL, code)
      << manual.replace(start, end - start, renderTables());
}

TEST_CASE("no op or attribute is shadowed") {
  llvm::StringSet<> names;
  for (const OpSpec &op : getAllOps()) {
    INFO(op.name.str());
    CHECK(names.insert(op.name).second);
    // In JSON, attributes are beside a node's own keys.
    llvm::StringSet<> keys = {"op", "inputs", "outputs", "name", "origin"};
    for (const AttributeSpec &attribute : op.attributes)
      CHECK(keys.insert(attribute.name).second);
  }
}

template <typename... Ops>
std::vector<StringRef> getOpNames() {
  return {Ops::getOperationName()...};
}

TEST_CASE("every graph op of the dialect has a row that is written") {
  for (StringRef name : getOpNames<
#define GET_OP_LIST
#include "compiler/dialect/Ops.cpp.inc"
           >()) {
    name.consume_front("tenon.");
    // Constants have a section, each function of a map a row, and a subgraph its outputs.
    if (name == "constant" || name == "map" || name == "yield")
      continue;
    INFO(name.str());
    CHECK(llvm::any_of(getAllOps(),
                       [&](const OpSpec &op) { return op.name == name && op.describe; }));
  }
}

} // namespace
} // namespace tenon::graph
