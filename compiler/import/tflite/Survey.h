// What a call of a TFLite model may run, found before anything is imported.
#pragma once

#include "compiler/import/tflite/File.h"

#include "llvm/ADT/StringSet.h"

namespace tenon::tflite {

/// The operators of a subgraph that `outputs` need or that may change a variable, in order.
SmallVector<const stored::Operator *> listNeeded(const File &file, int64_t subgraph,
                                                 ArrayRef<int64_t> outputs);

/// The variable that a VAR_HANDLE names.
std::string getHandleName(const stored::Operator &op);

struct Survey {
  Survey(const File &file, int64_t entry, ArrayRef<int64_t> outputs);

  struct Site {
    int64_t subgraph;
    const stored::Operator *op;
  };
  /// Those of the subgraphs that run once come last.
  std::vector<Site> operators;
  /// The subgraphs that run once, before the first call.
  SmallVector<int64_t> initializers;
  /// The resource variables that a call may assign, and read. The empty name stands for any.
  llvm::StringSet<> assigned, read;
};

} // namespace tenon::tflite
