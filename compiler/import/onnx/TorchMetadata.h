// Reads what torch.onnx.export(dynamo=True) says in a file of the program that it started from.
// That is Python's text, which may be anything: what is not understood is left out.
#pragma once

#include "schemas/onnx.pb.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringRef.h"

#include <optional>

namespace tenon::onnx {

using llvm::SmallVector;
using llvm::StringRef;

/// The ATen call that a node is all or a part of.
struct TorchCall {
  static std::optional<TorchCall> of(const NodeProto &node);

  /// As text, which is empty if the argument has its default.
  StringRef getArgument(size_t position, StringRef keyword) const;

  StringRef text, name;
  /// Without its namespace and overload, such as "embedding".
  StringRef op;
  SmallVector<StringRef> arguments, keywords;
  /// The names of the calls and inputs that it reads, each once.
  SmallVector<StringRef> operands;
  /// The lines of Python that made it.
  StringRef stackTrace;
};

/// A call is named for its operator: "clone" for "clone_12".
StringRef getStem(StringRef name);

struct TorchSignature {
  explicit TorchSignature(const GraphProto &graph);

  struct Stored {
    /// Its name in the module, and of its initializer.
    StringRef target;
    bool isParameter = false, isInStateDict = false;
  };

  /// By the names that calls use.
  llvm::MapVector<StringRef, Stored> stored;
  /// The calls that give the outputs.
  SmallVector<StringRef> outputs;
  /// The targets of the buffers that the program updates.
  SmallVector<StringRef> mutated;
};

/// What calls know an input or an output as, if it has been renamed.
StringRef getOriginalName(const ValueInfoProto &value);

/// The values that the exporter computed a constant from, at any remove.
SmallVector<StringRef> getFoldedSources(const ValueInfoProto &value);

} // namespace tenon::onnx
