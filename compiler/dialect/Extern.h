// Calls of the C functions that a product defines for its own operators.
#pragma once

#include "compiler/dialect/GraphBuilder.h"

namespace tenon {

/// What a tenon.extern has besides its tensors; see Ops.td.
struct Extern {
  std::string function;
  std::string gradient; ///< empty if it has none
  SmallVector<StringRef> keys;
};

/// Whether `name` is one that tenon/operator.h allows.
llvm::Error checkExternName(StringRef name);

/// `arguments` are the inputs, and then an attribute for each key. After a failure the result is
/// empty.
SmallVector<Value> callExtern(GraphBuilder &graph, const Extern &callee, ValueRange arguments,
                              ArrayRef<TensorType> results);

/// The one op of a kernel that stands for such a function, and so has no code of its own; or null.
inline ExternOp findExtern(FuncOp kernel) { return dyn_cast<ExternOp>(kernel.front().front()); }

} // namespace tenon
