// Checks a view's strides, and reduces it to a Layout.
#include "runtime/core/Layout.h"

#include "runtime/core/Tensor.h"

namespace tenon::runtime {

bool findSpan(const tenon_tensor &view, Span &span) {
  int64_t lowest = view.offset, highest = view.offset;
  for (int32_t axis = 0; axis < view.rank; ++axis) {
    int64_t reach = 0;
    if (__builtin_mul_overflow(view.shape[axis] - 1, view.strides[axis], &reach))
      return false;
    int64_t &bound = reach < 0 ? lowest : highest;
    if (__builtin_add_overflow(bound, reach, &bound))
      return false;
  }
  int64_t elementSize = elementTypes[view.dtype].size;
  int64_t limit = maxBytes / 2 / elementSize;
  if (lowest < -limit || highest >= limit)
    return false;
  auto data = reinterpret_cast<uintptr_t>(view.data);
  return !__builtin_add_overflow(data, lowest * elementSize, &span.begin) &&
         !__builtin_add_overflow(data, (highest + 1) * elementSize, &span.end);
}

Layout Layout::of(const tenon_tensor &view) {
  Layout layout;
  layout.elementSize = elementTypes[view.dtype].size;
  layout.origin = static_cast<char *>(view.data) + view.offset * layout.elementSize;
  for (int32_t index = 0; index < view.rank; ++index) {
    if (view.shape[index] == 1)
      continue;
    Axis axis = {view.shape[index], view.strides[index] * layout.elementSize};
    if (layout.rank && layout.axes[layout.rank - 1].stride == axis.extent * axis.stride)
      axis.extent *= layout.axes[--layout.rank].extent;
    layout.axes[layout.rank++] = axis;
  }
  return layout;
}

Layout Layout::dense(void *data, int64_t elementSize, int64_t size) {
  Layout layout;
  layout.origin = static_cast<char *>(data);
  layout.elementSize = elementSize;
  if (size > elementSize)
    layout.axes[layout.rank++] = {size / elementSize, elementSize};
  return layout;
}

Span Layout::span() const {
  auto address = reinterpret_cast<uintptr_t>(origin);
  Span span = {address, address + static_cast<uintptr_t>(elementSize)};
  for (int32_t index = 0; index < rank; ++index) {
    int64_t reach = (axes[index].extent - 1) * axes[index].stride;
    (reach < 0 ? span.begin : span.end) += reach;
  }
  return span;
}

} // namespace tenon::runtime
