// Generates the code of a scheduled model: in parallel, and the same on any number of cores.
#pragma once

#include "compiler/codegen/model/Model.h"
#include "compiler/driver/Pipeline.h"
#include "compiler/emit/ScratchFile.h"

namespace tenon {

/// Objects that together are the model; see emit/Link.h. Weights that they embed are freed.
llvm::Expected<std::vector<ScratchFile>> generateObjects(const Model &model,
                                                         const PipelineOptions &options);

enum class CodeForm : uint8_t { Loops, Source, LlvmIr, Assembly };
llvm::Error printCode(const Model &model, CodeForm form, llvm::raw_ostream &stream);

} // namespace tenon
