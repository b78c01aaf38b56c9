// The commands of the tool. Results go to standard output; an error means exit status 1.
#pragma once

#include "compiler/tools/CommandLine.h"

namespace tenon {

llvm::Error compileCommand(const Options &options);
llvm::Error convertCommand(const Options &options);
llvm::Error runCommand(const Options &options);
llvm::Error checkCommand(const Options &options);
llvm::Error benchCommand(const Options &options);
llvm::Error inspectCommand(const Options &options);
llvm::Error devicesCommand(const Options &options);

} // namespace tenon
