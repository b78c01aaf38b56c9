// Aligned text and readable quantities for standard output.
#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"

#include <string>

namespace tenon {

using Row = llvm::SmallVector<std::string>;

/// The first `numberColumns` are aligned to the right.
void printTable(llvm::ArrayRef<Row> rows, unsigned indent, unsigned numberColumns = 0);

/// The first few of `names`, and how many more there are.
std::string abbreviate(llvm::ArrayRef<std::string> names, size_t limit);

std::string formatBytes(int64_t bytes);
std::string formatTime(double microseconds);

} // namespace tenon
