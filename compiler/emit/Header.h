// The C header that declares a compiled model.
#pragma once

#include "compiler/codegen/model/Interface.h"

namespace tenon {

/// Writes C99 that is also C++, whatever the tensors and dimensions are called.
void writeHeader(const Interface &interface, std::optional<int64_t> stackSize,
                 llvm::raw_ostream &stream);

} // namespace tenon
