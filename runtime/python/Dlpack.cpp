// DLPack's two protocols: a table of C functions on the type, and the method __dlpack__.
#include "runtime/python/Dlpack.h"

namespace tenon::python {
namespace {

constexpr uint32_t majorVersion = 1;

/// What a DLManagedTensorVersioned has before its DLTensor. An unversioned one starts with that.
struct Managed {
  uint32_t major, minor;
  void *manager;
  void (*release)(Managed *self);
  uint64_t flags;
};

/// The start of a DLPackExchangeAPI.
struct Exchange {
  uint32_t major, minor;
  void *older, *allocate;
  int (*exportTensor)(void *object, Managed **managed);
};

template <typename T>
T *openCapsule(nb::handle capsule, const char *name) {
  if (!PyCapsule_IsValid(capsule.ptr(), name))
    return nullptr;
  return static_cast<T *>(PyCapsule_GetPointer(capsule.ptr(), name));
}

DlpackTensor describe(nb::object owner, const Managed &managed) {
  constexpr uint64_t readOnlyFlag = 1;
  if (managed.major != majorVersion)
    return {};
  return {std::move(owner), &managed + 1, (managed.flags & readOnlyFlag) != 0};
}

/// Whether a torch tensor is more than its memory says. The table hands over such a one unchecked.
bool hasHiddenMeaning(nb::handle value, bool isComplex) {
  nb::object isTracked = nb::getattr(value, "requires_grad", nb::none());
  if (isTracked.is_none())
    return false;
  auto ask = [&](const char *name) {
    nb::object method = nb::getattr(value, name, nb::none());
    return !method.is_none() && method().is(Py_True);
  };
  // __dlpack__ overlooks this one too.
  if (ask("is_neg"))
    throw nb::buffer_error("this tensor is negated lazily; use tensor.resolve_neg()");
  return isTracked.is(Py_True) || (isComplex && ask("is_conj"));
}

/// Several times faster than the method, which torch has in Python. That is left to say why a
/// tensor cannot be had.
std::optional<DlpackTensor> exportByTable(nb::handle value, bool isComplex) {
  nb::object capsule = nb::getattr(value.type(), "__dlpack_c_exchange_api__", nb::none());
  auto *exchange = openCapsule<const Exchange>(capsule, "dlpack_exchange_api");
  if (!exchange || exchange->major != majorVersion || hasHiddenMeaning(value, isComplex))
    return std::nullopt;
  Managed *managed = nullptr;
  if (exchange->exportTensor(value.ptr(), &managed) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  nb::capsule owner(managed, [](void *pointer) noexcept {
    if (auto *self = static_cast<Managed *>(pointer); self->release)
      self->release(self);
  });
  return describe(std::move(owner), *managed);
}

nb::object requestCapsule(nb::handle method, bool forWriting) {
  try {
    nb::tuple version = nb::make_tuple(majorVersion, 0);
    if (forWriting)
      return method(nb::arg("max_version") = version, nb::arg("copy") = false);
    return method(nb::arg("max_version") = version);
  } catch (const nb::python_error &error) {
    if (!error.matches(PyExc_TypeError))
      throw;
  }
  return method(); // from before DLPack 1.0
}

} // namespace

std::optional<DlpackTensor> exportDlpack(nb::handle value, bool forWriting, bool isComplex) {
  if (std::optional<DlpackTensor> exported = exportByTable(value, isComplex))
    return exported;
  nb::object method = nb::getattr(value, "__dlpack__", nb::none());
  if (method.is_none())
    return std::nullopt;
  // The capsule is never marked as consumed, so it releases the tensor itself.
  nb::object capsule = requestCapsule(method, forWriting);
  if (auto *managed = openCapsule<const Managed>(capsule, "dltensor_versioned"))
    return describe(capsule, *managed);
  return DlpackTensor{capsule, openCapsule<const void>(capsule, "dltensor")};
}

} // namespace tenon::python
