// Views as index maps, and what a chain of them does to addresses.
#pragma once

#include "compiler/dialect/Ops.h"

namespace tenon {

/// One loop index for each axis, with ids from `firstId`; 0 where the extent is 1.
Shape makeIndices(ShapeRef shape, unsigned firstId = 0);

/// The coordinates in shape `to` of the element that is at `index` in shape `from`.
Shape reshapeIndex(ShapeRef index, ShapeRef from, ShapeRef to);

/// Follows views back to the tensor that the element really belongs to.
Element resolveViews(Element element);
/// The tensor under a chain of views.
Value stripViews(Value value);

/// Where a tensor's elements are: at `offset + dot(index, strides)`.
struct Layout {
  Expr offset;
  Shape strides;

  Expr getAddress(ShapeRef index) const { return offset + dot(index, strides); }
  /// The layout that puts element `makeIndices(shape)` at `address`, if the address is linear.
  static std::optional<Layout> fromAddress(const Expr &address, ShapeRef shape);
};

SmallVector<int64_t> invertPermutation(ArrayRef<int64_t> permutation);

/// Element i of the result is element permutation[i] of `values`.
template <typename Range>
auto permute(const Range &values, ArrayRef<int64_t> permutation) {
  SmallVector<llvm::remove_cvref_t<decltype(values[0])>, 4> result;
  for (int64_t position : permutation)
    result.push_back(values[position]);
  return result;
}

} // namespace tenon
