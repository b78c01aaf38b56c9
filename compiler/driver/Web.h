// Compiles a model into an ES module, and the files that it loads.
#pragma once

#include "compiler/driver/OutputFiles.h"
#include "compiler/driver/Pipeline.h"

namespace tenon {

/// Consumes `module`, and adds NAME.mjs at `path` to `files`, with NAME.d.mts, NAME.weights,
/// NAME.wasm and, for a portable CPU, NAME.relaxed.wasm beside it. WebGPU has NAME.wasm.zlib.
llvm::Error compileForWeb(ModuleOp module, PipelineOptions options, StringRef path,
                          OutputFiles &files);

} // namespace tenon
