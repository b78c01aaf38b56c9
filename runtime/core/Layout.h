// A view reduced to what decides which bytes it covers, and in what order.
#ifndef TENON_RUNTIME_CORE_LAYOUT_H
#define TENON_RUNTIME_CORE_LAYOUT_H

#include "tenon/tenon.h"

namespace tenon::runtime {

/// The addresses from `begin` up to but excluding `end`.
struct Span {
  uintptr_t begin = 0;
  uintptr_t end = 0;

  bool meets(Span other) const { return begin < other.end && other.begin < end; }
};

/// A view that is not empty, with axes of extent 1 dropped and adjacent axes merged where they step
/// as one. Views that visit the same addresses in the same order have equal layouts.
struct Layout {
  struct Axis {
    int64_t extent = 0;
    int64_t stride = 0; ///< In bytes.
    bool operator==(const Axis &) const = default;
  };

  char *origin = nullptr; ///< The element whose indices are all zero.
  int64_t elementSize = 0;
  int32_t rank = 0;
  Axis axes[TENON_MAX_RANK];

  /// For a view that findSpan() accepts.
  static Layout of(const tenon_tensor &view);
  static Layout dense(void *data, int64_t elementSize, int64_t size);

  Span span() const;
  bool operator==(const Layout &) const = default;
};

/// Finds the span of a view that has a valid type and shape and is not empty. Returns false if its
/// offset and strides lead outside the address space.
bool findSpan(const tenon_tensor &view, Span &span);

/// Whether a view with a valid shape is row-major without gaps.
inline bool isDense(const tenon_tensor &view) {
  int64_t stride = 1;
  for (int32_t axis = view.rank - 1; axis >= 0; --axis) {
    if (view.strides[axis] != stride && view.shape[axis] != 1)
      return false;
    stride *= view.shape[axis];
  }
  return true;
}

} // namespace tenon::runtime

#endif
