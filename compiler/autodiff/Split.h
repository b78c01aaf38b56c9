// Divides a function that computes both outputs and gradients into @forward and @backward.
#pragma once

#include "compiler/dialect/Ops.h"

namespace tenon::autodiff {

/// `joint` takes `inputCount` arguments and then the cotangents, and gives `outputCount` results
/// and then the gradients. The two functions go to the end of `module`; see Differentiate.h.
/// `seed`, if not null, is an input that reaches @backward among the saved values instead.
void split(FuncOp joint, size_t inputCount, size_t outputCount, Value seed, ModuleOp module);

} // namespace tenon::autodiff
