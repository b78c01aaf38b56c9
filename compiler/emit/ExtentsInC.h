// Spells extents as expressions of C.
#pragma once

#include "compiler/dialect/Expr.h"

#include "llvm/ADT/StringMap.h"

namespace tenon {

/// The extents, with commas between them. `identifiers` has one for each of their symbols.
std::string spellInC(ShapeRef extents, const llvm::StringMap<std::string> &identifiers);

/// Whether their spelling needs `getExtentFunctions`.
bool callsExtentFunctions(ShapeRef extents);
/// Definitions that any number of headers in one file may repeat.
llvm::StringRef getExtentFunctions();

} // namespace tenon
