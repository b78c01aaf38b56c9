// The memory that a module needs besides its weights and its callers' tensors.
#pragma once

#include "compiler/dialect/Ops.h"

namespace tenon {

/// In bytes, at the usual dimensions: of a training step if the module has gradients, and else of
/// a call.
struct Footprint {
  /// Before the stage `plan` it knows only `saved`.
  explicit Footprint(ModuleOp module);

  int64_t getTotal() const { return saved + workspace; }

  int64_t saved = 0;
  /// The passes of a step take turns in it.
  int64_t workspace = 0;
};

} // namespace tenon
