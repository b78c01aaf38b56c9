// The C header that declares a compiled model.
#pragma once

#include "compiler/emit/Interface.h"

namespace tenon {

/// Whether `name` can prefix a model's symbols: a C identifier other than the runtime's own prefix.
bool isValidModelName(StringRef name);
/// A valid model name that resembles `text`, and is `text` if that is valid.
std::string makeModelName(StringRef text);

/// Writes C99 that is also C++, whatever the tensors and dimensions are called.
void writeHeader(const Interface &interface, llvm::raw_ostream &stream);

} // namespace tenon
