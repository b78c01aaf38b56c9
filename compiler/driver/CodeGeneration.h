// Generates the code of a scheduled model: in parallel, and the same on any number of cores.
#pragma once

#include "compiler/codegen/model/Metadata.h"
#include "compiler/codegen/model/Model.h"
#include "compiler/driver/Pipeline.h"
#include "compiler/emit/ScratchFile.h"

namespace tenon {

struct Code {
  /// Together they are the model; see emit/Link.h.
  std::vector<ScratchFile> objects;
  /// Of a call; see codegen/llvm/Stack.h.
  std::optional<int64_t> stackSize;
};

/// Weights that the objects embed are freed.
llvm::Expected<Code> generateCode(const Model &model, const PipelineOptions &options);

/// Generates the code only to see how large it is.
llvm::Expected<FirmwareSizes> measureFirmware(const Model &model, const PipelineOptions &options);

enum class CodeForm : uint8_t { Loops, Source, LlvmIr, Assembly };
llvm::Error printCode(const Model &model, CodeForm form, llvm::raw_ostream &stream);

} // namespace tenon
