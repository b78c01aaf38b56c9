// Changes what a model computes, as --quantize and --precision int8 ask. It comes before every
// pass, so the evaluator sees the result too.
#pragma once

#include "compiler/dialect/Ops.h"

namespace tenon {

/// Rounds the float weights of matmuls and embeddings to 4 or 8 bits, in blocks.
void quantizeWeights(ModuleOp module, int64_t bits);
/// Rounds to bytes, block by block, what a matmul multiplies with weights that are in blocks.
void quantizeActivations(ModuleOp module);

} // namespace tenon
