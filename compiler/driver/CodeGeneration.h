// Generates the code of a scheduled model: in parallel, and the same on any number of cores.
#pragma once

#include "compiler/driver/Pipeline.h"
#include "compiler/emit/Model.h"

namespace tenon {

llvm::Error writeObject(const Model &model, const PipelineOptions &options, StringRef path);

enum class CodeForm : uint8_t { Loops, Source, LlvmIr, Assembly };
llvm::Error printCode(const Model &model, CodeForm form, llvm::raw_ostream &stream);

} // namespace tenon
