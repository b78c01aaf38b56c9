// A model may give one name to axes that its computation does not need to be equal. The first keeps
// the name n, and the others are its twins n'2, n'3, ... Inputs that come with their shapes give
// each its own value. Wherever a caller gives dimensions by name or number, a twin follows n.
#pragma once

#include "compiler/dialect/Ops.h"

#include "llvm/ADT/StringExtras.h"

namespace tenon {

inline std::string nameTwin(StringRef origin, int64_t number) {
  return (origin + "'" + Twine(number)).str();
}

/// The dimension that `symbol` is a twin of, if `isDim` knows one; or else `symbol`.
inline StringRef findOrigin(StringRef symbol, llvm::function_ref<bool(StringRef)> isDim) {
  auto [origin, number] = symbol.rsplit('\'');
  return !number.empty() && llvm::all_of(number, llvm::isDigit) && isDim(origin) ? origin : symbol;
}

} // namespace tenon
