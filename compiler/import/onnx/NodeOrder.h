// Finds the nodes of a graph that its outputs need, and an order in which to import them.
#pragma once

#include "schemas/onnx.pb.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/StringRef.h"

namespace tenon::onnx {

using NodeList = google::protobuf::RepeatedPtrField<NodeProto>;

struct NodeOrder {
  /// Producers come before consumers, and otherwise the file's order is kept.
  std::vector<const NodeProto *> nodes;
  /// The outputs, and all that `nodes` and their subgraphs read.
  llvm::DenseSet<llvm::StringRef> usedNames;
  /// Those of them that are read other than as the data of a Reshape.
  llvm::DenseSet<llvm::StringRef> shapedNames;
  /// The nodes that close a cycle, each with the name through which it depends on itself.
  std::vector<std::pair<const NodeProto *, llvm::StringRef>> cycles;
  /// The nodes that define a name for the second time, with that name.
  std::vector<std::pair<const NodeProto *, llvm::StringRef>> repeats;
};

NodeOrder orderNodes(const NodeList &nodes, llvm::ArrayRef<llvm::StringRef> outputs);

} // namespace tenon::onnx
