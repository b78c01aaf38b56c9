// A model's state dict, as PyTorch has it: its parameters and lasting buffers, under all their
// names.
#pragma once

#include "compiler/dialect/HostTensor.h"
#include "compiler/dialect/Ops.h"

#include "llvm/Support/Error.h"

#include <map>

namespace tenon {

struct StateDict {
  /// Of a model that has just been imported from `path`. An archive of PyTorch's lists its own,
  /// with the tensors that nothing uses. Any other model's is its float weights and its buffers.
  /// Tensors may share the module's bytes.
  static llvm::Expected<StateDict> of(ModuleOp module, StringRef path, StringRef signature);

  /// `name`, unless that is a further name of a tied tensor.
  const std::string &resolve(const std::string &name) const;
  /// The names whose tensors are not at hand.
  std::vector<std::string> listLacking() const;
  /// A safetensors file, with a copy of a tied tensor for each name, as load_state_dict wants.
  llvm::Error write(llvm::raw_ostream &stream) const;

  /// Puts on the module what its checkpoints need, besides the `trained` weights and the buffers,
  /// to give the whole state dict.
  void record(ModuleOp module, ArrayRef<std::string> trained, bool isFirmware) const;
  /// Adds what `record` has put there.
  llvm::Error addRecorded(StringRef bytes, const std::shared_ptr<const void> &owner);

  /// For every name, the first one of its tensor.
  std::map<std::string, std::string> firstNames;
  /// By their first names.
  std::map<std::string, HostTensor> tensors;
};

/// Where a module keeps the tensor of one name: in constants, or as the first value of a state.
/// With
/// --eval, a buffer is both.
struct Holders {
  /// That of the state, if there is one.
  TensorType getType() const;
  /// Whether it is a state with a first value, which a tape keeps with its parameters.
  bool isBuffer() const;
  /// Whether `--grad @weights` gives a tape this tensor.
  bool isParameterOrBuffer() const;
  /// Nothing for a state that has no first value.
  std::optional<HostTensor> get() const;
  /// `tensor` has the shape, and can be converted to the type.
  void set(const HostTensor &tensor) const;

  SmallVector<ConstantOp, 1> constants;
  SmallVector<mlir::BlockArgument, 1> states;
};
std::map<std::string, Holders> findHolders(ModuleOp module);

/// Floats of one width become those of another, as in load_state_dict.
inline bool canConvert(ElementType from, ElementType to) {
  return from == to || (isFloat(from) && isFloat(to));
}
HostTensor convertTensor(const HostTensor &tensor, ElementType type);

/// `"a", "b" and 3 more`
std::string listNames(ArrayRef<std::string> names);

} // namespace tenon
