// Compiles a model into the files that a program builds with.
#pragma once

#include "compiler/driver/Pipeline.h"

namespace tenon {

enum class OutputKind : uint8_t { Object, Archive, SharedLibrary };

/// The kind that the extension of `path` stands for: .o, .a or .so, or Windows' .obj or .lib.
std::optional<OutputKind> getOutputKind(StringRef path);

/// Where the weights of the code at `path` are, if it has them in a file.
std::string getWeightsPath(StringRef path);

/// Consumes `module`, and writes its code to `path`, which is later to be called `fileName`.
llvm::Expected<Interface> compileAndLink(ModuleOp module, const PipelineOptions &options,
                                         OutputKind kind, StringRef path, StringRef fileName);

/// Consumes `module`, and replaces `path` and the header and any weights file beside it: all, or on
/// an error none.
llvm::Error compileToFiles(ModuleOp module, const PipelineOptions &options, OutputKind kind,
                           StringRef path);

} // namespace tenon
