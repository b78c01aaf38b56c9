// From one kernel to the shaders that do its work.
#pragma once

#include "compiler/codegen/gpu/Kernel.h"
#include "compiler/codegen/gpu/Shaders.h"

namespace tenon::gpu {

/// A dispatch, in terms of a kernel's own memories and symbols.
struct Step {
  size_t shader;
  Expr groups;
  SmallVector<int64_t> memories;
  Shape parameters;
};

/// Adds to `shaders`, and gives their dispatches in order. `pad` is null, or a kernel that only
/// fills in the borders of the last slot.
std::vector<Step> lowerKernel(Kernel &kernel, FuncOp pad, std::vector<FuncOp> &shaders);

} // namespace tenon::gpu
