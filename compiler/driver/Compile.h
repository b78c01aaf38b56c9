// Compiles a model into the files that a program builds with.
#pragma once

#include "compiler/driver/OutputFiles.h"
#include "compiler/driver/Pipeline.h"
#include "compiler/emit/ScratchFile.h"

namespace tenon {

enum class OutputKind : uint8_t { Object, Archive, SharedLibrary, WebModule };

/// The kind that the extension of `path` stands for: .o, .a, .so or .mjs, or Windows' .obj or .lib.
std::optional<OutputKind> getOutputKind(StringRef path);

/// Where the weights of the code at `path` are, if it has them in a file.
std::string getWeightsPath(StringRef path);

/// Consumes `module`, and adds `path` to `files`, with the header and any weights file beside it.
/// A module for the web has the files of Web.h.
llvm::Error compileToFiles(ModuleOp module, const PipelineOptions &options, OutputKind kind,
                           StringRef path, OutputFiles &files);

struct ScratchLibrary {
  ScratchFile code;
  ScratchFile weights; ///< empty if the code has them
};

/// Consumes `module`, and gives a shared library for this process to load.
llvm::Expected<ScratchLibrary> compileToScratch(ModuleOp module, const PipelineOptions &options);

} // namespace tenon
