// Raises Python's exceptions.
#pragma once

#include "tenon/tenon.h"

#include <nanobind/nanobind.h>

#include <algorithm>

namespace tenon::python {

namespace nb = nanobind;

/// `pattern` is that of PyErr_Format.
template <typename... Arguments>
[[noreturn]] void raise(PyObject *type, const char *pattern, Arguments... arguments) {
  PyErr_Format(type, pattern, arguments...);
  throw nb::python_error();
}

/// Raises the built-in exception that fits `status`. `message` may be null or empty.
[[noreturn]] inline void raiseStatus(tenon_status status, const char *message) {
  const std::pair<tenon_status, PyObject *> types[] = {
      {TENON_INVALID_ARGUMENT, PyExc_ValueError},   {TENON_TYPE_MISMATCH, PyExc_TypeError},
      {TENON_SHAPE_MISMATCH, PyExc_ValueError},     {TENON_OVERLAP, PyExc_ValueError},
      {TENON_INDEX_OUT_OF_RANGE, PyExc_IndexError}, {TENON_OUT_OF_MEMORY, PyExc_MemoryError},
      {TENON_SYSTEM_ERROR, PyExc_OSError},          {TENON_BAD_WEIGHTS, PyExc_ValueError},
      {TENON_WEIGHTS_MISMATCH, PyExc_ValueError},
  };
  const auto *row = std::ranges::find(types, status, [](auto &pair) { return pair.first; });
  raise(row == std::end(types) ? PyExc_RuntimeError : row->second, "%s",
        message && *message ? message : tenon_status_message(status));
}

/// Takes over the new reference that a function of Python's C API gave, or raises its error.
inline nb::object checked(PyObject *result) {
  if (!result)
    throw nb::python_error();
  return nb::steal(result);
}

} // namespace tenon::python
