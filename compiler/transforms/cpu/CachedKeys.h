// Lets a step of decoding read the keys of its cache where they lie.
#pragma once

#include "compiler/dialect/Ops.h"

namespace tenon {

/// Register tiles need a transposed copy of the keys, which many queries pay for but one does not.
/// Where the number of queries is dynamic, each product with such keys gets a branch for just one.
void branchOnSingleQueries(FuncOp function);

} // namespace tenon
