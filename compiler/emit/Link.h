// Puts object files together: into one object, an archive or a shared library. The same objects
// give the same bytes.
#pragma once

#include "compiler/emit/ScratchFile.h"

#include "llvm/ADT/ArrayRef.h"

namespace tenon {

/// One relocatable object that has all of `objects`, which must be ELF if there are several.
llvm::Error mergeObjects(llvm::ArrayRef<ScratchFile> objects, llvm::raw_ostream &stream);

/// A static library with a symbol table and one member, the merged objects.
llvm::Error createArchive(llvm::ArrayRef<ScratchFile> objects, llvm::StringRef memberName,
                          llvm::raw_ostream &stream);

/// A shared library that binds lazily to the runtime and math library of whoever loads it. It
/// brings `libraries` along, which are looked for beside it and where they are now.
llvm::Error linkSharedLibrary(llvm::ArrayRef<ScratchFile> objects, llvm::StringRef soname,
                              llvm::ArrayRef<std::string> libraries, llvm::raw_ostream &stream);

/// A WebAssembly binary that has `exports`, and whatever they need of `objects` and `archive`.
llvm::Error linkWebAssembly(llvm::ArrayRef<ScratchFile> objects, const ScratchFile &archive,
                            llvm::ArrayRef<llvm::StringRef> exports, llvm::raw_ostream &stream);

} // namespace tenon
