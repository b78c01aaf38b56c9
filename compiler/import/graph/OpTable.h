// The ops of the graph format. One row says how an op is spelled, checked, built, written and
// documented, so a new op is a new row.
#pragma once

#include "compiler/dialect/GraphBuilder.h"
#include "compiler/import/graph/Graph.h"

namespace tenon::graph {

using Results = SmallVector<Value>;

/// A loop around a node.
struct Loop {
  std::string counter; ///< its name in the graph, if it has one
  Expr iteration;
  std::optional<Expr> count; ///< unless it may end early
};

/// What a row's `build` sees of a node that fits the row.
struct Operands {
  SmallVector<Value> inputs;
  size_t outputCount;
  Attributes attributes;
  SmallVector<Loop> loops;
  /// Builds a subgraph at the insertion point: the body of `loop`, if there is one.
  std::function<Results(const Subgraph &, ValueRange inputs, std::optional<Loop> loop)> buildNested;
  /// Lets the nodes that follow, to the end of the subgraph, use `name` as an extent.
  std::function<void(StringRef name, const Expr &value)> defineSize;

  /// A required attribute, or else an optional one and its default.
  template <typename T>
  T get(StringRef name, const T &otherwise = {}) const {
    const AttributeValue *value = find(name);
    return value ? std::get<T>(*value) : otherwise;
  }
  const AttributeValue *find(StringRef name) const;
};

struct AttributeSpec {
  StringRef name;
  AttributeKind kind;
  StringRef byDefault;        ///< in words; empty if the attribute is required
  bool takesCounters = false; ///< whether it may depend on the iteration of a loop
};

/// How many inputs or outputs an op has.
struct Count {
  size_t least;
  bool orMore = false;

  bool allows(size_t count) const { return orMore ? count >= least : count == least; }
  std::string str() const { return std::to_string(least) + (orMore ? " or more" : ""); }
};

struct OpSpec {
  StringRef name;
  Count inputs, outputs;
  std::vector<AttributeSpec> attributes;
  StringRef meaning; ///< empty for the plain elementwise functions
  std::function<Results(GraphBuilder &, const Operands &)> build;
  /// The attributes of the node that stands for a dialect op, if it is this row's. Null for the
  /// conveniences that are never written. Subgraphs are left out: they are the op's regions, in
  /// order.
  std::function<std::optional<Attributes>(Operation *)> describe;

  /// An error suggests what was meant. `otherKeys` are further candidates for that.
  llvm::Expected<const AttributeSpec &> findAttribute(StringRef key,
                                                      ArrayRef<StringRef> otherKeys = {}) const;
};

ArrayRef<OpSpec> getAllOps();
llvm::Expected<const OpSpec &> findOp(StringRef name);

/// "a list of whole numbers"
StringRef describeKind(AttributeKind kind);

} // namespace tenon::graph
