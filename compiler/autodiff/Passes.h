// Constructors for the passes of Passes.td.
#pragma once

#include "compiler/autodiff/Differentiate.h"

#include "mlir/Pass/Pass.h"

namespace tenon {

#define GEN_PASS_DECL
#include "compiler/autodiff/Passes.h.inc"

} // namespace tenon
