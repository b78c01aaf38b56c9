// Keeps a module within --memory-budget.
#pragma once

#include "compiler/driver/Pipeline.h"

namespace tenon {

using StageRunner = llvm::function_ref<llvm::Error(ModuleOp, const PipelineOptions &, Stage last)>;

/// Takes `module` to the stage `last` with `runStages`, in such a way that its plan fits the budget
/// of `options`. If none does, the error says what the least budget is.
llvm::Error fitMemoryBudget(ModuleOp module, const PipelineOptions &options, Stage last,
                            StageRunner runStages);

} // namespace tenon
