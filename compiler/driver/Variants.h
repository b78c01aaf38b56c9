// Narrow products tie the layout of a model and its CPU variants to each other.
#pragma once

#include "compiler/codegen/Target.h"
#include "compiler/driver/Pipeline.h"
#include "compiler/transforms/Passes.h"

namespace tenon {

/// The layout that suits all the CPUs that the options may come to ask for.
NarrowContractionsOptions chooseNarrowing(const PipelineOptions &options);

/// The variants to compile `module` for, once it has been laid out.
llvm::Expected<std::vector<Target>> chooseVariants(ModuleOp module, const PipelineOptions &options);

} // namespace tenon
