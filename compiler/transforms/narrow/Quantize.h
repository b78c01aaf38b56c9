// Changes what a model computes, as --quantize and --precision int8 ask. It comes before every
// pass, so the evaluator sees the result too.
#pragma once

#include "compiler/dialect/Ops.h"

#include "llvm/ADT/StringSet.h"

namespace tenon {

/// Rounds the float weights of matmuls and embeddings to 4 or 8 bits, in blocks, but for the
/// names `kept`. Tells whether there were any.
bool quantizeWeights(ModuleOp module, int64_t bits, const llvm::StringSet<> &kept = {});
/// Rounds to bytes, block by block, what a matmul multiplies with weights that are in blocks.
void quantizeActivations(ModuleOp module);

} // namespace tenon
