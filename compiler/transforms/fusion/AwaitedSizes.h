// Which sizes the places in each buffer depend on. Until those have their values and have been
// checked, such a place may be anywhere.
#pragma once

#include "compiler/transforms/fusion/FusionPlan.h"

#include "llvm/ADT/StringMap.h"

namespace tenon::fusion {

class AwaitedSizes {
public:
  explicit AwaitedSizes(FuncOp function);

  /// Notes that places in `buffer` depend on the sizes in `exprs`.
  void add(Value buffer, ShapeRef exprs);
  /// Whether `producer` may write to the place that `user` offers it. The place also depends on the
  /// shape of every op that it is passed through.
  bool allowOffer(Operation *producer, Operation *user, const Place &place);

private:
  llvm::StringMap<SmallVector<Operation *, 1>> sizes;
  llvm::DenseMap<Value, llvm::SmallPtrSet<Operation *, 2>> awaited;
};

} // namespace tenon::fusion
