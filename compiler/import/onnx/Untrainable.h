// Finds, from what PyTorch's exporters leave in a file, the inputs and weights whose gradients are
// no longer those of the model that was exported. docs/gradients.md lists the evidence.
#pragma once

#include "compiler/dialect/Ops.h"

#include "llvm/ADT/StringSet.h"

#include <map>

namespace tenon::onnx {

class ModelProto;
struct Scope;

/// A cause that starts like this says that the weight itself is not the model's. With any other,
/// its value means what it did, and only training is spoilt.
constexpr llvm::StringLiteral changedWeightPrefix = "the exporter ";

struct ExportFindings {
  /// `scope` is that of the main graph, whose nodes have been imported without a fault.
  static ExportFindings of(const ModelProto &proto, const Scope &scope);

  /// Sets `tenon.untrainable` and `tenon.ties`, and marks the weights that are not learnt.
  void annotate(ModuleOp module) const;

  /// Keeps the first cause of each name.
  void blame(StringRef name, const Twine &cause);
  /// The same for a parameter, which the file may not have any more.
  void blameParameter(StringRef name, const Twine &cause);

  std::map<std::string, std::string> causes;
  llvm::StringSet<> parameters;
  /// Buffers and constants.
  llvm::StringSet<> notLearnt;
  /// All of its names, if the file lists them.
  std::vector<StringRef> stateDict;
};

} // namespace tenon::onnx
