// The results of the ops that are algorithms.
#pragma once

#include "compiler/reference/Kernels.h"

namespace tenon::reference {

/// Fills a `result` that was allocated as zeros, and is not empty.
llvm::Error evaluateAlgorithm(Algorithm op, ArrayRef<HostTensor> operands, HostTensor &result);

/// In Accumulation.cpp.
void evaluateScan(ScanOp op, const HostTensor &input, HostTensor &result);

} // namespace tenon::reference
