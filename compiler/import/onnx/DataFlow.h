// Which values of an imported ONNX graph depend on which, by their names.
#pragma once

#include "compiler/import/onnx/GraphImporter.h"

namespace tenon::onnx {

/// Subgraphs are taken as a part of the main graph, whose names they do not repeat in an exporter's
/// file. Reading only the shape or the type of a value is no dependence.
class DataFlow {
public:
  struct Vertex {
    const NodeProto *node;
    /// Whether an output needs it.
    bool isLive;
    SmallVector<StringRef, 4> reads, results;
  };
  using Names = llvm::DenseSet<StringRef>;

  DataFlow(const GraphProto &graph, const Scope &scope);

  ArrayRef<Vertex> getVertices() const { return vertices; }
  /// Null for an input or an initializer.
  const Vertex *getProducer(StringRef name) const;
  /// The live ones.
  SmallVector<const Vertex *> getReaders(StringRef name) const;
  /// Null unless an output needs it.
  ConstantOp getWeight(StringRef name) const;
  ArrayRef<StringRef> getOutputs() const { return scope.outputs; }
  bool isOutput(StringRef name) const { return outputs.contains(name); }
  bool isFloat(StringRef name) const;

  /// The floats that a gradient passes on its way from `names`, which are among them. It adds them
  /// to `seen`, and does not go by those that were there, so that all walks together take one pass.
  SmallVector<StringRef> walkBack(ArrayRef<StringRef> names, Names &seen) const;
  /// The same for all that is computed from `names`.
  SmallVector<StringRef> walkOn(ArrayRef<StringRef> names, Names &seen) const;

private:
  void add(const GraphProto &graph, std::optional<bool> isLive);

  const Scope &scope;
  Names outputs;
  std::vector<Vertex> vertices;
  llvm::DenseMap<StringRef, size_t> producers;
  llvm::DenseMap<StringRef, SmallVector<size_t, 2>> readers;
};

} // namespace tenon::onnx
