// The reference evaluator: deliberately plain code that defines the result of each op. It is the
// oracle of differential tests and the engine of constant folding; compiled code never calls it.
#pragma once

#include "compiler/dialect/HostTensor.h"
#include "compiler/dialect/Ops.h"

#include "llvm/ADT/StringMap.h"
#include "llvm/Support/Error.h"

namespace tenon {

/// The value of each symbol.
using DimValues = llvm::StringMap<int64_t>;

/// What an op is computed from: its operands, then the outside values that its regions use.
SmallVector<Value> getDependencies(Operation *op);

/// The results of one graph op, given a tensor for each of its dependencies. An error names no node
/// but one inside a region. The result of a constant, a reshape or a copy shares the bytes that it
/// was given.
llvm::Expected<SmallVector<HostTensor>> evaluateOp(Operation *op, ArrayRef<HostTensor> operands,
                                                   const DimValues &dims);

/// What a tenon.size does, which `evaluateOp` cannot: it checks `value` and adds it to `dims`.
llvm::Error bindSize(SizeOp op, const HostTensor &value, DimValues &dims);

/// The elements of a constant under any chain of static views, in bytes of their own. It takes one
/// strided copy, and one more for each reshape that strides cannot express.
llvm::Expected<HostTensor> evaluateViews(Value value);

/// Checks `inputs` against the function's arguments, binds its symbols and runs it. The results
/// may share bytes with the inputs and with the function's constants.
llvm::Expected<SmallVector<HostTensor>> evaluate(FuncOp function, ArrayRef<HostTensor> inputs);

} // namespace tenon
