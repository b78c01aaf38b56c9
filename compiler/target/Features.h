// What LLVM's features of a CPU mean for code generation, and for the runtime's choice of a
// variant.
#pragma once

#include "compiler/target/Target.h"

#include "llvm/ADT/StringSet.h"

namespace tenon {

/// Fills in the vector unit, the instructions and the required bits of a target that has
/// `features`.
void describeFeatures(Target &target, const llvm::StringSet<> &features);

/// Whether the runtime can tell that a CPU has this extension, which has LLVM's name.
bool isCheckedOnAArch64(llvm::StringRef feature);

} // namespace tenon
