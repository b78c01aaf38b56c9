// What the formats' tables of operators have in common, and their form in the manual.
#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/raw_ostream.h"

namespace tenon {

/// The operators of one file, and of one section of the manual.
template <typename Operator>
struct OperatorFamily {
  llvm::StringRef title;
  llvm::ArrayRef<Operator> operators;
};

inline void printTableRow(llvm::raw_ostream &stream, llvm::ArrayRef<llvm::StringRef> cells) {
  for (llvm::StringRef cell : cells)
    stream << "| " << cell << (cell.empty() ? "" : " ");
  stream << "|\n";
}

inline void printTableHeading(llvm::raw_ostream &stream, llvm::StringRef title,
                              llvm::ArrayRef<llvm::StringRef> columns) {
  stream << "\n### " << title << "\n\n";
  printTableRow(stream, columns);
  for (size_t column = 0; column < columns.size(); ++column)
    stream << "|---";
  stream << "|\n";
}

} // namespace tenon
