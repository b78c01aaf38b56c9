// Which accesses to neighbouring elements are one access to a vector.
#pragma once

#include "compiler/codegen/gpu/Kernel.h"

namespace tenon::gpu {

struct VectorAccess {
  unsigned slot;
  /// Of the first element, which is aligned to all `width` of them.
  Expr address;
  int64_t width;
  /// For each access that it stands for, its position in the list and its lane in the vector.
  SmallVector<std::pair<size_t, int64_t>, 4> members;
};

/// A vector may read more than its members, since tensors are padded to whole vectors.
SmallVector<VectorAccess> groupReads(const Kernel &kernel, ArrayRef<const ScalarOp *> reads);
SmallVector<VectorAccess> groupStores(const Kernel &kernel, ArrayRef<Store> stores);
/// How many accesses the loads that `roots` need come to.
size_t countLoads(const Kernel &kernel, ArrayRef<const ScalarOp *> roots);

} // namespace tenon::gpu
