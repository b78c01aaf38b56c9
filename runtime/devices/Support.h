// Errors, and memory whose exhaustion is a status: the device libraries do without libstdc++.
#ifndef TENON_RUNTIME_DEVICES_SUPPORT_H
#define TENON_RUNTIME_DEVICES_SUPPORT_H

#include "runtime/core/Message.h"

#include <cstdlib>
#include <cstring>
#include <new>
#include <type_traits>
#include <utility>

namespace tenon::runtime {

/// What tenon_device_error() gives on this thread.
Message &lastDeviceError();

/// Sets that error and returns `status`. The last error may be among the arguments.
[[gnu::cold]] tenon_status failDevice(tenon_status status, const char *pattern,
                                      Message::Arguments arguments = {});
[[gnu::cold]] tenon_status failHostMemory();
/// Returns `status`. If that is a failure, the last error then starts with `node`, unless empty.
tenon_status failAtNode(tenon_status status, const char *node);

/// A driver's words on one line, to pass as an argument that is not shortened.
Message quote(const char *text, size_t size);

constexpr int64_t roundUp(int64_t size, int64_t step) { return (size + step - 1) / step * step; }
constexpr int64_t divideUp(int64_t size, int64_t step) { return (size + step - 1) / step; }

/// A base for objects on the heap, whose `new` gives null when memory has run out.
struct HeapObject {
  HeapObject() = default;
  HeapObject(const HeapObject &) = delete;
  HeapObject &operator=(const HeapObject &) = delete;

  static void *operator new(size_t size) noexcept { return malloc(size); }
  static void operator delete(void *pointer) { free(pointer); }
};

/// A growing array of elements that may be moved as bytes.
template <typename T>
class Vector {
public:
  Vector() = default;
  Vector(const Vector &) = delete;
  Vector &operator=(const Vector &) = delete;
  ~Vector() {
    truncate(0);
    free(static_cast<void *>(elements));
  }

  int64_t size() const { return count; }
  bool empty() const { return count == 0; }
  T *begin() const { return elements; }
  T *end() const { return elements + count; }
  T &operator[](int64_t index) const { return elements[index]; }

  void truncate(int64_t size) {
    while (count > size)
      elements[--count].~T();
  }

  [[nodiscard]] tenon_status resize(int64_t size) {
    if (size > capacity) {
      int64_t roomy = std::max(size, 2 * capacity);
      void *larger = static_cast<uint64_t>(roomy) <= PTRDIFF_MAX / elementSize
                         ? realloc(static_cast<void *>(elements), roomy * elementSize)
                         : nullptr;
      if (!larger)
        return failHostMemory();
      elements = static_cast<T *>(larger);
      capacity = roomy;
    }
    truncate(size);
    while (count < size)
      ::new (static_cast<void *>(elements + count++)) T();
    return TENON_OK;
  }

  [[nodiscard]] tenon_status append(const T *values, int64_t size) {
    if (tenon_status status = resize(count + size))
      return status;
    std::copy_n(values, size, end() - size);
    return TENON_OK;
  }
  [[nodiscard]] tenon_status append(const T &value) { return append(&value, 1); }

private:
  static constexpr size_t elementSize = sizeof(T); // NOLINT(bugprone-sizeof-expression)

  T *elements = nullptr;
  int64_t count = 0, capacity = 0;
};

/// Makes `text` the pieces one after another, and a null character.
tenon_status join(Vector<char> &text, std::initializer_list<const char *> pieces);
/// The same, after what join() has put there.
tenon_status extend(Vector<char> &text, const char *piece);

} // namespace tenon::runtime

#endif
