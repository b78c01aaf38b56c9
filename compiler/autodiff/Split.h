// Divides a function that computes both outputs and gradients into @forward and @backward.
#pragma once

#include "compiler/dialect/Ops.h"

namespace tenon::autodiff {

/// Repeating a region repeats the names of its sizes. One without a limit needs a name of its own,
/// as its arena goes by that, and none may hide a size of the function's block.
void renameRepeatedSizes(FuncOp function);

/// `joint` takes `inputCount` arguments and then the cotangents, and gives `outputCount` results
/// and then the gradients. The two functions go to the end of `module`; see Differentiate.h.
/// `seed`, if not null, is an input that reaches @backward among the saved values instead.
/// With an `allowance`, work is repeated to fit that; see Recomputation.h.
void split(FuncOp joint, size_t inputCount, size_t outputCount, Value seed, ModuleOp module,
           std::optional<int64_t> allowance);

} // namespace tenon::autodiff
