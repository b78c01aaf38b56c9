// Python's arrays as the runtime's views, and the reverse.
#pragma once

#include "runtime/python/Errors.h"

namespace tenon::python {

/// Call this once, before the rest.
void importNumpy();

nb::object getNumpyType(tenon_dtype dtype);

enum class Access : uint8_t { Read, Write };

/// Points `view` at the memory of `value`, which is to be the tensor `info`, and gives what keeps
/// that memory alive. Only numbers and lists are converted to the type of `info`.
nb::object borrowArray(nb::handle value, const tenon_tensor_info &info, Access access,
                       tenon_tensor &view);

/// A new NumPy array with the type and shape of `view`, which is pointed at it. A small one is
/// aligned to TENON_ALIGNMENT only on demand.
nb::object allocateArray(tenon_tensor &view, bool mustAlign);

/// A read-only NumPy array of the memory of `view`, which keeps `owner` alive.
nb::object wrapArray(const tenon_tensor &view, nb::handle owner);

/// A new NumPy array with the elements of `view`.
nb::object copyArray(const tenon_tensor &view);

/// A new NumPy array of `shape`, with the first elements of `view` in row-major order.
nb::object copyStart(const tenon_tensor &view, const int64_t *shape);

} // namespace tenon::python
