// The commands of the tool. Results go to standard output and to `files`, which the caller commits.
// An error means exit status 1.
#pragma once

#include "compiler/driver/OutputFiles.h"
#include "compiler/tools/CommandLine.h"

namespace tenon {

llvm::Error compileCommand(const Options &options, OutputFiles &files);
llvm::Error convertCommand(const Options &options, OutputFiles &files);
llvm::Error runCommand(const Options &options, OutputFiles &files);
llvm::Error checkCommand(const Options &options);
llvm::Error benchCommand(const Options &options, OutputFiles &files);
llvm::Error inspectCommand(const Options &options, OutputFiles &files);
llvm::Error devicesCommand(const Options &options);

} // namespace tenon
