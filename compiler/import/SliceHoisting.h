// Makes a model compute only what the slices among its outputs take.
#pragma once

#include "compiler/dialect/Ops.h"

#include "llvm/ADT/StringSet.h"

namespace tenon {

/// Moves the slices that end the results of these names up through every op whose users all want
/// the same part of it. The function has no dead ops.
void hoistSlices(FuncOp function, const llvm::StringSet<> &results);

} // namespace tenon
