// Evaluation in which the caller decides what each surrogate gives.
#pragma once

#include "compiler/reference/Evaluator.h"

namespace tenon {

/// Called each time that a surrogate runs, with its two operands. It gives the result.
using SurrogateHandler = llvm::function_ref<HostTensor(MapOp, ArrayRef<HostTensor> operands)>;

llvm::Expected<SmallVector<HostTensor>> evaluate(FuncOp function, ArrayRef<HostTensor> inputs,
                                                 SurrogateHandler handler);

} // namespace tenon
