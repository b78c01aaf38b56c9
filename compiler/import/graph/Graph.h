// A graph in Tenon's own format, as both its binary and its JSON form hold it, and the ways between
// those, this and the dialect.
#pragma once

#include "compiler/import/Import.h"

#include <variant>

namespace tenon::graph {

/// The newest version that can be read, and the one that is written.
constexpr uint32_t formatVersion = 2;

using Integers = SmallVector<int64_t>;

struct Subgraph;
using SubgraphRef = std::shared_ptr<const Subgraph>;

enum class AttributeKind : uint8_t {
  Flag,
  Integer,
  Number,
  Text,
  Integers,
  Extents,
  Extent,
  Subgraph
};
/// The alternatives are in the order of the kinds.
using AttributeValue =
    std::variant<bool, int64_t, double, std::string, Integers, Shape, Expr, SubgraphRef>;
using Attributes = std::vector<std::pair<std::string, AttributeValue>>;

struct Input {
  std::string name;
  ElementType type;
  Shape shape;
};

struct Constant {
  std::string name;
  HostTensor tensor;
  bool isWeight = true, isStatistic = false;
};

struct GraphNode {
  std::string op;
  std::vector<std::string> inputs, outputs;
  Attributes attributes;
  std::string name;   ///< empty for that of the first output
  std::string origin; ///< empty for `op`
};

/// A branch or the body of a loop. It sees the tensors around it, and its own are seen only inside.
struct Subgraph {
  std::vector<std::string> inputs;
  std::vector<GraphNode> nodes;
  std::vector<std::string> outputs;
};

struct Graph {
  std::vector<Input> inputs;
  std::vector<Constant> constants;
  std::vector<GraphNode> nodes;
  std::vector<std::string> outputs;
  /// For the outputs of a classifier, by name: what their integers or their columns stand for.
  std::map<std::string, std::vector<std::string>> labels;
  size_t fileSize = 0; ///< of what it was read from
  int64_t version = 1; ///< likewise
};

/// In the readers' errors, each line starts with the buffer's identifier.
bool isBinaryGraph(StringRef contents);
/// The constants share the buffer.
llvm::Expected<Graph> readBinary(const std::shared_ptr<llvm::MemoryBuffer> &file);
void writeBinary(const Graph &graph, llvm::raw_ostream &stream);

bool isJsonGraph(StringRef contents);
llvm::Expected<Graph> readJson(const llvm::MemoryBuffer &file);
void writeJson(const Graph &graph, llvm::raw_ostream &stream);

ImportResult importGraph(const Graph &graph, StringRef path, mlir::MLIRContext &context,
                         const ImportOptions &options);
/// The constants are valid while the function's context is.
llvm::Expected<Graph> exportGraph(FuncOp function);

} // namespace tenon::graph
