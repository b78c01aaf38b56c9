// Links a model with the runtime into the .wasm file that its ES module loads.
#pragma once

#include "compiler/emit/ScratchFile.h"

#include "llvm/ADT/ArrayRef.h"

namespace tenon {

/// Fails if this tool was built without the runtime for WebAssembly.
llvm::Error checkHasWebRuntime();

/// It exports `name`_module, and what runtime/web calls of the C API.
llvm::Expected<std::string> linkWebBinary(llvm::ArrayRef<ScratchFile> objects,
                                          llvm::StringRef name);

/// Appends the custom section "tenon", by which a module knows a binary as its own, and
/// which of them it is.
void stampWebBinary(std::string &binary, llvm::StringRef identity, llvm::StringRef variant);

} // namespace tenon
