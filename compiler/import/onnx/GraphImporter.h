// Walks an ONNX model's graphs and functions, and hands each node to its operator's importer.
#pragma once

#include "compiler/dialect/Annotations.h"
#include "compiler/import/LooseDims.h"
#include "compiler/import/ModelBuilder.h"
#include "compiler/import/onnx/NodeOrder.h"
#include "compiler/import/onnx/OperatorFiles.h"
#include "compiler/import/onnx/Operators.h"
#include "compiler/import/onnx/Tensors.h"

namespace tenon::onnx {

/// The main graph, or one call of a model's own function.
struct Frame {
  /// Follows a reference to an attribute of the call. Null if the call leaves it out.
  const AttributeProto *resolve(const AttributeProto &attribute) const {
    return attribute.ref_attr_name().empty() ? &attribute
                                             : attributes.lookup(attribute.ref_attr_name());
  }

  /// A function that names no version of a domain has its caller's. Files from before opsets were
  /// recorded have the first.
  int64_t getOpset(StringRef domain) const;

  const google::protobuf::RepeatedPtrField<OperatorSetIdProto> &opsets;
  const Frame *caller = nullptr;
  const FunctionProto *function = nullptr;
  std::string namePrefix; ///< for its nodes: the names of the calls that lead here
  llvm::DenseMap<StringRef, const AttributeProto *> attributes{};
};

/// The names of one graph. A subgraph also sees those of the graphs around it.
struct Scope {
  const Item *find(StringRef name) const;

  const Frame &frame;
  const Scope *parent = nullptr;
  llvm::DenseMap<StringRef, Item> items{};
  /// See NodeOrder.
  llvm::DenseSet<StringRef> usedNames{}, shapedNames{};
  /// Of the model, in the scope of its main graph.
  ArrayRef<StringRef> outputs{};
};

/// What one import of a file leaves for the next. See LooseDims.h.
struct Trials {
  std::optional<LooseDims> looseDims;
  std::shared_ptr<TensorReader::MovedBytes> movedBytes =
      std::make_shared<TensorReader::MovedBytes>();
};

class GraphImporter {
public:
  GraphImporter(const ModelProto &proto, StringRef path, ModelBuilder &model,
                const OperatorFiles &ownOperators, Trials &trials);

  /// Fills in the trials' `looseDims` if that is empty.
  ImportResult import();

  /// Builds the graph's ops at the builder's insertion point, and gives its outputs.
  Results inlineSubgraph(const GraphProto &subgraph, const Scope &parent, ArrayRef<Item> arguments);

  /// Builds a node whose operator the user defines. Gives nothing after a fault, which it reports.
  /// This is in OwnOperators.cpp.
  std::optional<Results> inlineOwn(const NodeProto &call, OperatorFiles::Entry entry,
                                   ArrayRef<Item> arguments, const Frame &caller);

  ModelBuilder &getModel() { return model; }
  TensorReader &getTensorReader() { return tensors; }

private:
  // These two are in Interface.cpp.
  /// The only error is a LengthsNeededError; other faults are reported.
  llvm::Error addInputs(Scope &scope);
  /// Imports the nodes that the outputs need.
  ImportResult addOutputs(Scope &scope);

  void addInitializers(const GraphProto &source, Scope &scope);
  /// Gives a branch its own view of the values that it reads; see LooseDims.
  void uniteTwins(Scope &branch);
  /// `source` is the graph that has the nodes, unless a function does.
  void importNodes(const NodeList &nodes, const GraphProto *source, ArrayRef<StringRef> outputs,
                   Scope &scope);
  /// Gives nothing if the node or one before it has failed.
  std::optional<Results> importNode(const NodeProto &node, Scope &scope);
  /// For `keepsPrecision`. Gives the type that the inputs had, if they change.
  std::optional<ElementType> widenHalves(const Operator &row, llvm::MutableArrayRef<Item> inputs);
  std::optional<Results> inlineCall(const NodeProto &call, const FunctionProto &function,
                                    ArrayRef<Item> arguments, const Frame &caller);
  Results collectOutputs(ArrayRef<StringRef> names, const Scope &scope);

  OperatorFiles::Entry findOwn(const NodeProto &node) const {
    return ownOperators.find(node.domain(), node.op_type(), node.overload());
  }
  const FunctionProto *findFunction(const NodeProto &node) const;
  /// Reports why, if there is none.
  const Operator *findSupportedOperator(const NodeProto &node, const Frame &frame);
  /// Lists the unsupported operators inside a node that will not be imported.
  void surveySubgraphs(const NodeProto &node, const Frame &frame);
  void locate(const NodeProto &node, const Frame &frame);

  const ModelProto &proto;
  std::optional<LooseDims> &looseDims;
  const OperatorFiles &ownOperators;
  ModelBuilder &model;
  GraphBuilder &graph;
  TensorReader tensors;
  /// By domain, name and overload.
  std::map<std::array<StringRef, 3>, const FunctionProto *> functions;
  /// The f32 that an f16 or bf16 result was rounded from.
  llvm::DenseMap<Value, Value> unrounded;
  int64_t nesting = 0;
};

} // namespace tenon::onnx
