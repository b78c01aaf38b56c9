// A tensor in the compiler's own memory: a weight, a folded value or the contents of a file.
#pragma once

#include "compiler/dialect/ElementType.h"

#include "llvm/ADT/SmallVector.h"

#include <memory>

namespace tenon {

/// No tensor is larger, so that sums and small multiples of sizes cannot overflow.
constexpr int64_t maxTensorBytes = int64_t(1) << 56;

/// The product of extents that are not negative, or INT64_MAX if it is larger than that.
int64_t countElements(llvm::ArrayRef<int64_t> shape);
/// The size of a tensor. Nothing if an extent is negative, or if those that are not 0 make more
/// than `maxTensorBytes`: even an empty tensor has strides.
std::optional<int64_t> countBytes(ElementType type, llvm::ArrayRef<int64_t> shape);

/// Dense, row-major and little-endian. Copies share their bytes.
class HostTensor {
public:
  HostTensor() = default;
  /// Zeros, aligned to 64 bytes. The caller has checked that the size is reasonable.
  HostTensor(ElementType type, llvm::ArrayRef<int64_t> shape);
  /// Bytes that stay valid while `owner` lives, or for good if it is null. They are copied only if
  /// they are not aligned for the type.
  HostTensor(ElementType type, llvm::ArrayRef<int64_t> shape, const void *bytes,
             std::shared_ptr<const void> owner);

  /// A copy of `values`, which have the representation of `type`.
  template <typename T>
  static HostTensor from(ElementType type, llvm::ArrayRef<int64_t> shape,
                         llvm::ArrayRef<T> values) {
    HostTensor tensor(type, shape);
    std::copy(values.begin(), values.end(), tensor.getMutableData<T>());
    return tensor;
  }

  ElementType getElementType() const { return type; }
  llvm::ArrayRef<int64_t> getShape() const { return shape; }
  int64_t getElementCount() const { return countElements(shape); }
  llvm::ArrayRef<char> getBytes() const {
    return {data, size_t(getElementCount()) * getByteSize(type)};
  }
  template <typename T = char>
  const T *getData() const {
    return reinterpret_cast<const T *>(data);
  }
  /// For filling a tensor that was made as zeros.
  template <typename T = char>
  T *getMutableData() {
    return const_cast<T *>(getData<T>());
  }

  /// The same bytes under another shape of the same size.
  HostTensor reshape(llvm::ArrayRef<int64_t> newShape) const {
    return {type, newShape, data, owner};
  }

  /// Element `position` in row-major order; the real part of a complex one.
  double getDouble(int64_t position) const;
  /// Element `position`, converted as by a cast to i64.
  int64_t getInteger(int64_t position) const;
  /// Stores `value` as by a cast from f64.
  void set(int64_t position, double value);

private:
  ElementType type = ElementType::F32;
  llvm::SmallVector<int64_t, 4> shape{0};
  const char *data = nullptr;
  std::shared_ptr<const void> owner;
};

} // namespace tenon
