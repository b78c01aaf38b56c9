// Asks another library's array for its DLPack tensor.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>

namespace tenon::python {

namespace nb = nanobind;

struct DlpackTensor {
  nb::object owner;             ///< keeps the memory, and then releases it
  const void *tensor = nullptr; ///< a DLTensor; null if it is of an unknown version
  bool isReadOnly = false;
};

/// Nothing if `value` does not speak DLPack. A refusal is raised as it is. nanobind would try other
/// ways instead, and one of those takes a lazily conjugated torch tensor for the unconjugated one.
/// `isComplex` is whether the caller will accept complex elements.
std::optional<DlpackTensor> exportDlpack(nb::handle value, bool forWriting, bool isComplex);

} // namespace tenon::python
