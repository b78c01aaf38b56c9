// Pads cells to their column's width, and picks units.
#include "compiler/tools/Table.h"

#include "compiler/tools/Terminal.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Unicode.h"

#include <cmath>

namespace tenon {

static size_t getWidth(llvm::StringRef cell) {
  int columns = llvm::sys::unicode::columnWidthUTF8(cell);
  return columns < 0 ? cell.size() : columns;
}

void printTable(llvm::ArrayRef<Row> rows, unsigned indent, unsigned numberColumns) {
  llvm::SmallVector<size_t> widths;
  for (const Row &row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (auto [width, cell] : llvm::zip(widths, row))
      width = std::max(width, getWidth(cell));
  }
  for (const Row &row : rows) {
    std::string line(indent, ' ');
    for (auto [column, cell] : llvm::enumerate(row)) {
      std::string padding(widths[column] - getWidth(cell), ' ');
      line += column < numberColumns ? padding + printable(cell) : printable(cell) + padding;
      line += "  ";
    }
    llvm::outs() << llvm::StringRef(line).rtrim() << '\n';
  }
}

std::string abbreviate(llvm::ArrayRef<std::string> names, size_t limit) {
  std::string text = llvm::join(names.take_front(limit), ", ");
  return names.size() <= limit ? text : text + ", +" + std::to_string(names.size() - limit);
}

std::string formatBytes(int64_t bytes) {
  for (auto [shift, unit] : {std::pair(30, "GiB"), {20, "MiB"}, {10, "KiB"}})
    if (bytes >> shift)
      return llvm::formatv("{0:f1} {1}", std::ldexp(double(bytes), -shift), unit);
  return llvm::formatv("{0} B", bytes);
}

std::string formatTime(double microseconds) {
  if (microseconds < 1e3)
    return llvm::formatv("{0:f3} us", microseconds);
  return llvm::formatv("{0:f3} ms", microseconds / 1e3);
}

} // namespace tenon
