// Finds the word that a mistyped one was meant to be.
#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

#include <string>

namespace tenon {

/// The end of a message: `; did you mean "axis"?`, or `otherwise` if no choice is close to `word`.
inline std::string suggest(llvm::StringRef word, llvm::ArrayRef<llvm::StringRef> choices,
                           const std::string &otherwise = "") {
  unsigned limit = std::clamp<size_t>((word.ltrim('-').size() + 2) / 3, 1, 3);
  unsigned best = limit + 1;
  std::string message = otherwise;
  for (llvm::StringRef choice : choices) {
    unsigned distance = word.edit_distance_insensitive(choice, /*AllowReplacements=*/true, limit);
    if (distance < best && distance < word.size()) {
      best = distance;
      message = "; did you mean \"" + choice.str() + "\"?";
    }
  }
  return message;
}

} // namespace tenon
