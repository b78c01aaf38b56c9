// Names in which `*` stands for any text, and every other character for itself.
#pragma once

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Regex.h"

#include <optional>

namespace tenon {

/// It has a group for each `*`.
inline llvm::Regex compileNamePattern(llvm::StringRef pattern) {
  auto pieces = llvm::map_to_vector(llvm::split(pattern, '*'), llvm::Regex::escape);
  return llvm::Regex("^" + llvm::join(pieces, "(.*)") + "$");
}

/// `wanted` with each `*` replaced by what its counterpart in `pattern` stands for in `name`, if
/// those match.
inline std::optional<std::string> translateName(llvm::StringRef name, llvm::StringRef pattern,
                                                llvm::StringRef wanted) {
  llvm::SmallVector<llvm::StringRef> groups;
  if (!compileNamePattern(pattern).match(name, &groups))
    return std::nullopt;
  std::string result;
  for (size_t next = 1; char letter : wanted)
    result += letter == '*' ? groups[next++] : llvm::StringRef(&letter, 1);
  return result;
}

} // namespace tenon
