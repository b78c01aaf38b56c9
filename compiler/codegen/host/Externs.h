// The code that calls the C functions of the user's own operators.
#pragma once

#include "compiler/codegen/host/HostBuilder.h"

namespace tenon {

/// For a launch whose kernel is a tenon.extern, in a function whose first argument is the
/// tenon_invocation, and which returns a fault if the C function fails. `frame` is the kernel's.
void emitExternCall(HostBuilder &builder, const Model &model, LaunchOp launch, llvm::Value *frame);

} // namespace tenon
