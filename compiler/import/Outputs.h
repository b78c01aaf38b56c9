// What --output-tensor asks for: a tensor's name or a pattern, and perhaps a subscript after it.
#pragma once

#include "compiler/dialect/GraphBuilder.h"
#include "compiler/import/Import.h"

namespace tenon {

struct OutputChoice {
  /// With their subscripts. A pattern that matches nothing stays, for `ModelBuilder` to report.
  std::vector<std::string> outputs;
  /// The tensors to import for those, and for the next values of states.
  std::vector<std::string> needed;
};

/// The outputs that the user chose, or else `declared`. A pattern stands for those of `declared`
/// that it matches, or if there are none for those of `tensors`.
OutputChoice chooseOutputs(const ImportOptions &options, ArrayRef<std::string> declared,
                           ArrayRef<StringRef> tensors);

/// "x[:, 0]" gives "x" and "[:, 0]". The second is empty for a name that ends otherwise.
std::pair<StringRef, StringRef> splitSubscript(StringRef name);

/// NumPy's basic indexing: integers, slices, `...` and `None` between brackets.
Value applySubscript(GraphBuilder &graph, Value tensor, StringRef subscript);

} // namespace tenon
