// Tells a build system which files a compile read.
#pragma once

#include "compiler/tools/CommandLine.h"

namespace tenon {

/// Writes a rule for `options.output` in the subset of Make's syntax that Ninja and CMake read too.
/// `module` is the model as it was imported.
llvm::Error writeDepfile(const Options &options, ModuleOp module, llvm::raw_ostream &stream);

} // namespace tenon
