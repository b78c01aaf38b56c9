// Element types, dense views and owned tensors.
#include "runtime/core/Tensor.h"

#include "runtime/core/Allocator.h"

#include <iterator>

using namespace tenon::runtime;

static bool isValid(tenon_dtype dtype) { return dtype >= 0 && dtype < std::ssize(elementTypes); }

size_t tenon_dtype_size(tenon_dtype dtype) { return isValid(dtype) ? elementTypes[dtype].size : 0; }

const char *tenon_dtype_name(tenon_dtype dtype) {
  return isValid(dtype) ? elementTypes[dtype].name : "unknown";
}

// The other extents of an empty tensor must not overflow either, since they make its strides.
int64_t tenon::runtime::denseSize(int64_t elementSize, int32_t rank, const int64_t *shape) {
  auto size = static_cast<size_t>(elementSize);
  bool empty = false;
  for (int32_t axis = 0; axis < rank; ++axis) {
    if (shape[axis] == 0)
      empty = true;
    else if (shape[axis] < 0 || shape[axis] > maxBytes ||
             __builtin_mul_overflow(size, static_cast<size_t>(shape[axis]), &size))
      return -1;
  }
  if (size > size_t{maxBytes})
    return -1;
  return empty ? 0 : static_cast<int64_t>(size);
}

int64_t tenon_tensor_size(const tenon_tensor *tensor) {
  if (!tensor || !isValid(tensor->dtype) || tensor->rank < 0 || tensor->rank > TENON_MAX_RANK)
    return -1;
  return denseSize(elementTypes[tensor->dtype].size, tensor->rank, tensor->shape);
}

tenon_tensor tenon_tensor_view(const void *data, tenon_dtype dtype, int32_t rank,
                               const int64_t *shape) {
  tenon_tensor view = {const_cast<void *>(data), dtype, rank, 0, {}, {}};
  if (rank > 0 && !shape)
    view.rank = -1;
  if (view.rank > TENON_MAX_RANK)
    return view;
  uint64_t stride = 1; // Unsigned, because a shape that overflows is refused later.
  for (int32_t axis = view.rank; axis > 0; --axis) {
    view.shape[axis - 1] = shape[axis - 1];
    view.strides[axis - 1] = static_cast<int64_t>(stride);
    stride *= std::max<int64_t>(shape[axis - 1], 1);
  }
  return view;
}

tenon_status tenon_tensor_allocate(tenon_tensor *tensor, const tenon_allocator *allocator) {
  int64_t size = tenon_tensor_size(tensor);
  if (size < 0)
    return TENON_INVALID_ARGUMENT;
  void *data = size ? allocate(allocator, size) : nullptr;
  *tensor = tenon_tensor_view(data, tensor->dtype, tensor->rank, tensor->shape);
  return size && !data ? TENON_OUT_OF_MEMORY : TENON_OK;
}

void tenon_tensor_free(tenon_tensor *tensor, const tenon_allocator *allocator) {
  if (!tensor)
    return;
  release(allocator, tensor->data);
  tensor->data = nullptr;
}
