// Lets kernels that differ only in the names of their sizes be one kernel.
#pragma once

#include "compiler/dialect/Ops.h"

#include "llvm/ADT/StringSet.h"

namespace tenon::fusion {

class SizeParameters {
public:
  explicit SizeParameters(FuncOp function);

  /// Puts parameters in place of the sizes in `kernel`, and gives their values for its launch.
  SmallVector<mlir::NamedAttribute> replaceSizes(FuncOp kernel) const;
  /// No dimension starts with it.
  StringRef getPrefix() const { return prefix; }

private:
  /// Empty for a function with few, whose steps read better with the names.
  llvm::StringSet<> sizes;
  std::string prefix = "#";
};

} // namespace tenon::fusion
