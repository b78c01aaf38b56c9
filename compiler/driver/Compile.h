// Compiles a model into the files that a program builds with.
#pragma once

#include "compiler/driver/Pipeline.h"

namespace tenon {

enum class OutputKind : uint8_t { Object, Archive, SharedLibrary };

/// The kind that the extension of `path` stands for: .o, .a or .so.
std::optional<OutputKind> getOutputKind(StringRef path);

/// Consumes `module`, and writes its code to `path`, which is later to be called `fileName`.
llvm::Expected<Interface> compileAndLink(ModuleOp module, const PipelineOptions &options,
                                         OutputKind kind, StringRef path, StringRef fileName);

/// Consumes `module`, and replaces `path` and the header beside it: both, or on an error neither.
llvm::Error compileToFiles(ModuleOp module, const PipelineOptions &options, OutputKind kind,
                           StringRef path);

} // namespace tenon
