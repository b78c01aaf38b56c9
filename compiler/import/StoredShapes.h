// The checks on a shape that a file gives for a tensor, before anything is allocated for it.
#pragma once

#include "compiler/dialect/HostTensor.h"
#include "compiler/dialect/Limits.h"
#include "compiler/dialect/ShapeRules.h"

namespace tenon {

/// "f32[2, 3]"
inline std::string describe(ElementType type, ArrayRef<int64_t> shape) {
  return getName(type).str() + toString(toShape(shape));
}

/// The size of such a tensor in bytes, or why there cannot be one.
inline llvm::Expected<uint64_t> checkShape(ElementType type, ArrayRef<int64_t> shape) {
  if (std::ssize(shape) > maxInternalRank)
    return makeError("its rank is {0}; the limit is {1}", shape.size(), maxInternalRank);
  if (llvm::any_of(shape, [](int64_t extent) { return extent < 0; }))
    return makeError("{0} has a negative extent", describe(type, shape));
  if (std::optional<int64_t> size = countBytes(type, shape))
    return *size;
  return makeError("{0} is too large to address", describe(type, shape));
}

/// The same for a sparse tensor, of which the file has `storedBytes`, and which is to be made
/// dense.
inline llvm::Expected<uint64_t> checkSparseShape(ElementType type, ArrayRef<int64_t> shape,
                                                 size_t storedBytes) {
  llvm::Expected<uint64_t> size = checkShape(type, shape);
  if (uint64_t limit = getMaxUnpackedBytes(int64_t(storedBytes)); size && *size > limit)
    return makeError("the sparse {0} would take {1} MiB, and the limit is {2}; store it dense",
                     describe(type, shape), *size >> 20, limit >> 20);
  return size;
}

} // namespace tenon
