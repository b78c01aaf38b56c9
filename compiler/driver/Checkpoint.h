// The files of --checkpoint: a training checkpoint or safetensors, and how they go into a model.
#pragma once

#include "compiler/driver/StateDict.h"

#include <set>

namespace tenon {

/// What such a file has for one model.
struct SavedWeights {
  /// Of a checkpoint with the parameters of several modules, `scope` picks those of one. An error
  /// starts with the path.
  static llvm::Expected<SavedWeights> read(StringRef path, StringRef scope);

  /// Gives the module's weights and states, and the tensors of its state dict `model`, the values
  /// of their names. Returns the names of the floats that it had no use for.
  llvm::Expected<std::vector<std::string>> bakeInto(ModuleOp module, StateDict &model) const;

  std::string path;
  /// Its tensors may include states that are not among its names.
  StateDict dict;
  /// Those that were on the tape; none for safetensors.
  std::set<std::string> parameters;
  /// See Safetensors.
  std::map<std::string, std::string> unreadable;
};

/// A training checkpoint in which these are the parameters of `scope`, with no optimizer state.
llvm::Error writeCheckpoint(const std::map<std::string, HostTensor> &parameters,
                            const std::string &scope, llvm::raw_ostream &stream);

} // namespace tenon
