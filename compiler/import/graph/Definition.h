// A user's definition of an operator, by a graph or by a C function; docs/own-operators.md is the
// manual.
#pragma once

#include "compiler/import/graph/Graph.h"

#include "llvm/ADT/StringMap.h"

namespace tenon {
class ModelBuilder;
}

namespace tenon::graph {

/// An input, an attribute, or an output of a C function.
struct Parameter {
  /// "f32[..., n]"
  std::string str() const;

  std::string name;
  /// An input without one takes any type, and the others have that of the first input.
  std::optional<ElementType> type;
  /// The last axes, if it starts with "...". An output without one has the first input's.
  std::optional<Shape> shape;
  bool hasLeadingAxes = false;
  bool isText = false;
  std::optional<HostTensor> byDefault;
};

struct Definition {
  std::string path, name;
  std::optional<std::string> domain; ///< absent for any
  std::vector<Parameter> inputs, attributes;
  /// Its constants, nodes and outputs, unless there is a `function`. An attribute of a node may be
  /// the text "@name", which stands for one of the operator's.
  Graph body;
  std::string function, gradient;
  std::vector<Parameter> outputs; ///< of `function`
};

/// An attribute of a model's node.
struct GivenAttribute {
  std::string name;
  HostTensor value;
  bool isText = false;
};

/// The bytes of `text`, and a zero.
HostTensor makeTextTensor(StringRef text);

/// Each line of an error starts with the buffer's identifier.
llvm::Expected<std::vector<Definition>> readDefinitions(const llvm::MemoryBuffer &file);

/// Builds one use of an operator, at the node that `model` has located. An input that is left out
/// is null. Gives nothing after a fault, which it reports.
std::optional<SmallVector<Value>> inlineDefinition(ModelBuilder &model,
                                                   const Definition &definition,
                                                   ArrayRef<Value> inputs,
                                                   ArrayRef<GivenAttribute> attributes);

/// What the body of a definition sees in one use of it.
struct Bindings {
  llvm::StringMap<Value> tensors;
  llvm::StringMap<Expr> dims;
  llvm::StringMap<GivenAttribute> attributes;
};

/// Like `inlineDefinition`, once the node has been found to fit.
std::optional<SmallVector<Value>> inlineBody(ModelBuilder &model, const Graph &body,
                                             const Bindings &bindings);

/// The operator's attribute as the value of a node's, if it can be one of that kind.
std::optional<AttributeValue> convertAttribute(const GivenAttribute &given, AttributeKind kind);

} // namespace tenon::graph
