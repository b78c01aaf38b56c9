// What callers see of a compiled model. The descriptor and the header are both made from it.
#pragma once

#include "compiler/autodiff/Differentiate.h"

#include <map>

namespace tenon {

struct Port {
  std::string name;
  ElementType type;
  /// What memory is set aside for: for an output with sizes, the largest that it can be.
  Shape shape;
  /// Of an output that has sizes; otherwise empty.
  Shape realShape;
  /// Whether it is a state, or the next value of one.
  bool isState = false;
  /// The axes of an output that nothing bounds. It then lives in the context, and `shape` is 0
  /// there.
  SmallVector<int64_t> unboundedAxes;
  /// The strings that an output's integers stand for, or the names of its columns of floats.
  std::vector<std::string> labels;
  /// Of a state that the model gives a first value.
  std::optional<HostTensor> initial;

  bool isInContext() const { return !unboundedAxes.empty(); }
  ShapeRef getRealShape() const { return realShape.empty() ? shape : realShape; }
};

/// A tensor that the context keeps between calls.
struct State {
  Port port, next;
  /// For each axis, how far it may grow, or 0 if it does not.
  SmallVector<int64_t> limits;
  /// Known once the model is scheduled.
  bool isInPlace = false;

  Shape getLargestShape() const;
};

/// The ports of @forward or @backward, with all saved values as one last u8 vector named "saved".
struct Signature {
  std::vector<Port> inputs, outputs;
};

/// See autodiff/Differentiate.h.
struct GradientInterface {
  Signature forward, backward;
  Gradient layout;
  std::optional<Signature> evaluate; ///< see autodiff/Evaluation.h
};

/// The most dimensions and tensors that a typed entry point has. Compilers take quadratic time over
/// parameters, and C promises only 127.
constexpr size_t maxTypedParameters = 1024;

/// An object defines these symbols, where NAME is `name`:
///
///   const tenon_module NAME_module;
///   tenon_status NAME_run(tenon_context *, int64_t dims..., const T *inputs..., T *outputs...);
///   int64_t NAME_workspace_size(int64_t dims...);  only if there are dims; -1 if they are invalid
///
/// An output that lives in the context is no parameter. With gradients it also defines NAME_forward
/// and NAME_backward, and with two modes NAME_evaluate. They are like NAME_run, with the ports of
/// their signatures as buffers. One that would exceed `maxTypedParameters` is left out.
struct Interface {
  std::string name;              ///< a C identifier
  std::vector<std::string> dims; ///< in the order that the inputs first use them, but twins last
  /// For each of those, the position of its origin; see dialect/Twins.h.
  SmallVector<size_t> origins;
  std::vector<Port> inputs, outputs;
  /// In the model's function they follow the inputs, and their next values the outputs.
  std::vector<State> states;
  std::vector<std::string> stateDims; ///< those that only states have
  SmallVector<NamedExtentAttr> namedExtents;
  std::optional<int64_t> workspaceSize; ///< in bytes, when there are no dims
  std::optional<GradientInterface> gradient;
  /// The C functions that the program must define, each with the names of its attributes.
  std::map<std::string, std::vector<std::string>> externs;
  bool hasWeightsFile = false;
  /// Whether a call takes memory once it knows a size that has no limit.
  bool allocates = false;

  /// Those that a caller gives.
  ArrayRef<std::string> getCallerDims() const { return ArrayRef(dims).drop_back(origins.size()); }
  /// As a caller who gives those sees it, with each twin replaced by its origin.
  Interface withoutTwins() const;
  /// Whether only the call itself can tell the shape of some output or state.
  bool hasSizes() const;
  /// The bytes that tenon_context_create_in() needs besides the workspace.
  int64_t getContextSize() const;
};

/// All but the workspace size, from a module at any stage.
Interface getInterface(ModuleOp module, StringRef name);

/// The ports as callers see them.
Signature getSignature(FuncOp function);
/// Marks the states among the ports of an objective, or of a function that comes from one.
void markStates(Signature &signature, const Gradient &layout, size_t firstState);
/// Whether a function's argument `position`, or its result that follows them, is a saved value.
bool isSaved(FuncOp function, unsigned position);

} // namespace tenon
