// Tells a build system which files a compile read.
#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"

namespace tenon {

/// Writes a rule in the subset of Make's syntax that Ninja and CMake read too.
llvm::Error writeDepfile(llvm::StringRef target, llvm::ArrayRef<std::string> sources,
                         llvm::raw_ostream &stream);

} // namespace tenon
