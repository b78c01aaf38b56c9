// Puts object files together: into one object, an archive or a shared library.
#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"

#include <string>

namespace tenon {

/// One relocatable object that has all of `objects`. The same objects give the same bytes,
/// whatever their paths.
llvm::Error mergeObjects(llvm::ArrayRef<std::string> objects, llvm::StringRef output);

/// A static library with a symbol table and one member, `object`, under `memberName`.
llvm::Error createArchive(llvm::StringRef object, llvm::StringRef memberName,
                          llvm::StringRef output);

/// A shared library that binds lazily to the runtime and math library of whoever loads it.
llvm::Error linkSharedLibrary(llvm::StringRef object, llvm::StringRef soname,
                              llvm::StringRef output);

} // namespace tenon
