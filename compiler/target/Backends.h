// Reaches LLVM's back end for a triple.
#pragma once

#include "compiler/target/Target.h"

namespace llvm {
class Target;
} // namespace llvm

namespace tenon {

/// Initializes the back end of `triple` and no other, since each costs start-up time.
llvm::Expected<const llvm::Target *> findBackend(const llvm::Triple &triple);

} // namespace tenon
