// NumPy's .npy files.
#pragma once

#include "compiler/dialect/HostTensor.h"

#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

namespace tenon {

bool isNpy(llvm::StringRef contents);
/// Reads versions 1 to 3, in either axis order and byte order. An error does not name the file.
llvm::Expected<HostTensor> readNpy(const llvm::MemoryBuffer &file);
/// NumPy has no bf16, so that is written as the ml_dtypes package does: as two raw bytes.
void writeNpy(const HostTensor &tensor, llvm::raw_ostream &stream);

} // namespace tenon
