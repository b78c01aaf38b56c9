// The text that both forms of the graph format share: extents, element types and versions.
#pragma once

#include "compiler/dialect/Ops.h"

#include "llvm/Support/Error.h"

namespace tenon::graph {

/// Extents have a syntax of their own, not the dialect's, because this one may never change.
llvm::Expected<Expr> parseExtent(StringRef text);
std::string printExtent(const Expr &extent);

llvm::Expected<ElementType> findElementType(StringRef name);

llvm::Error checkVersion(int64_t version);

} // namespace tenon::graph
