// The LLVM target machine that the back end's steps share.
#pragma once

#include "llvm/Support/Error.h"
#include "llvm/Target/TargetMachine.h"

namespace tenon {

/// A machine for the triple's baseline CPU; `setTarget` raises single functions above it.
llvm::Expected<std::unique_ptr<llvm::TargetMachine>>
createTargetMachine(const llvm::Triple &triple);

} // namespace tenon
