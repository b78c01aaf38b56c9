// Makes the arbitrary names of a model safe to put in C source.
#pragma once

#include "llvm/ADT/StringMap.h"

#include <string>

namespace tenon {

/// Hands out identifiers that differ from each other, from the keywords of C and C++, and from the
/// macros and types of standard headers. They are in lower case, which avoids nearly every macro
/// and keeps them distinct in the upper case of our own.
class Identifiers {
public:
  /// A new identifier that resembles `name`, or `fallback` where nothing of the name is usable.
  std::string claim(llvm::StringRef name, llvm::StringRef fallback);

private:
  /// Each identifier in use, and the last number that was appended to it.
  llvm::StringMap<unsigned> taken;
};

/// Whether `name` can prefix a model's symbols: a C identifier other than the runtime's own prefix.
bool isValidModelName(llvm::StringRef name);
/// A valid model name that resembles `text`, and is `text` if that is valid.
std::string makeModelName(llvm::StringRef text);

/// `name` in quotes, as printable ASCII that cannot end a comment or form a trigraph.
std::string quoteForComment(llvm::StringRef name);
/// A string literal of C, in printable ASCII, that has just the bytes of `text`.
std::string quoteAsLiteral(llvm::StringRef text);

} // namespace tenon
