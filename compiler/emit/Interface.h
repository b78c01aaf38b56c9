// What callers see of a compiled model. The descriptor and the header are both made from it.
#pragma once

#include "compiler/autodiff/Differentiate.h"

namespace tenon {

struct Port {
  std::string name;
  ElementType type;
  Shape shape;
};

/// The ports of @forward or @backward, with all saved values as one last u8 vector named "saved".
struct Signature {
  std::vector<Port> inputs, outputs;
};

/// See autodiff/Differentiate.h.
struct GradientInterface {
  Signature forward, backward;
  Gradient layout;
};

/// An object defines these symbols, where NAME is `name`:
///
///   const tenon_module NAME_module;
///   tenon_status NAME_run(tenon_context *, int64_t dims..., const T *inputs..., T *outputs...);
///   int64_t NAME_workspace_size(int64_t dims...);  only if there are dims; -1 if they are invalid
///
/// With gradients it also defines these, whose buffers are the ports of the two signatures in
/// order:
///
///   tenon_status NAME_forward(tenon_context *, int64_t dims..., const T *inputs..., T
///   *outputs...); tenon_status NAME_backward(tenon_context *, int64_t dims..., const T *inputs...,
///   T *outputs...);
struct Interface {
  std::string name;              ///< a C identifier
  std::vector<std::string> dims; ///< in the order that the inputs first use them
  std::vector<Port> inputs, outputs;
  std::optional<int64_t> workspaceSize; ///< in bytes, when there are no dims
  std::optional<GradientInterface> gradient;
  bool hasWeightsFile = false;
};

/// All but the workspace size, from a model's function as imported.
Interface getInterface(FuncOp function, StringRef name);

/// From @forward or @backward, before any pass has run.
Signature getSignature(FuncOp function);
/// Whether a function's argument `position`, or its result that follows them, is a saved value.
bool isSaved(FuncOp function, unsigned position);

} // namespace tenon
