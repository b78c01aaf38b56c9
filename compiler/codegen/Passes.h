// The steps of code generation, as passes; see Passes.td.
#pragma once

#include "compiler/dialect/Ops.h"

#include "mlir/Pass/Pass.h"

namespace tenon {
#define GEN_PASS_DECL
#include "compiler/codegen/Passes.h.inc"
} // namespace tenon
