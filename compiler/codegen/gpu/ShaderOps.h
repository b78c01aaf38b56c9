// The ops of ShaderOps.td.
#pragma once

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "compiler/codegen/gpu/ShaderDialect.h.inc"
#define GET_OP_CLASSES
#include "compiler/codegen/gpu/ShaderOps.h.inc"

namespace tenon::gpu {

/// The `memory` of an access to what a workgroup shares.
constexpr int64_t sharedMemory = -1;

} // namespace tenon::gpu
