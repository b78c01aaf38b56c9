// The code that tells a profiling context about each step.
#pragma once

#include "compiler/codegen/host/HostBuilder.h"

namespace tenon {

/// Reports `launch` unless the tenon_recorder is null. `symbols` points to the symbols' values.
void emitRecording(HostBuilder &builder, const Model &model, LaunchOp launch, llvm::Value *recorder,
                   llvm::Value *symbols);

} // namespace tenon
