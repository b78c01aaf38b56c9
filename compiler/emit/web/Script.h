// Writes a model's ES module and its TypeScript types. docs/web.md is their manual.
#pragma once

#include "compiler/codegen/model/Interface.h"

namespace tenon {

/// What a module knows besides the model's interface. Files are named without their folder.
struct WebPackage {
  std::string binaryFile;
  std::string relaxedFile; ///< the binary with relaxed SIMD; may be empty
  std::string weightsFile;
  int64_t weightsFileSize;
  std::string identity; ///< that the binaries are stamped with
  bool isOnGpu;
};

/// Fails if JavaScript could not tell two of the tensors apart by their names.
llvm::Error checkWebNames(const Interface &interface);

void writeWebScript(const Interface &interface, const WebPackage &package,
                    llvm::raw_ostream &stream);
void writeWebTypes(const Interface &interface, const WebPackage &package,
                   llvm::raw_ostream &stream);

} // namespace tenon
