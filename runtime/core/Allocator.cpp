// Calls the host's allocator, or stands in for it with malloc.
#include "runtime/core/Allocator.h"

#include <cstdlib>

namespace tenon::runtime {

// Not every C library has aligned_alloc, so this pads the block and records the padding in the
// byte before the result.
static void *callHeap(void *, void *pointer, size_t size) {
  if (auto *bytes = static_cast<uint8_t *>(pointer)) {
    free(bytes - bytes[-1]);
    return nullptr;
  }
  auto *block = static_cast<uint8_t *>(malloc(size + TENON_ALIGNMENT));
  if (!block)
    return nullptr;
  uint8_t padding = TENON_ALIGNMENT - reinterpret_cast<uintptr_t>(block) % TENON_ALIGNMENT;
  block[padding - 1] = padding;
  return block + padding;
}

tenon_allocator orHeap(const tenon_allocator *allocator) {
  return allocator && allocator->call ? *allocator : tenon_allocator{nullptr, callHeap};
}

void *allocateFrom(tenon_allocator allocator, int64_t size) {
  if (size > PTRDIFF_MAX - TENON_ALIGNMENT)
    return nullptr;
  return allocator.call(allocator.self, nullptr, static_cast<size_t>(size));
}

void releaseTo(tenon_allocator allocator, void *pointer) {
  if (pointer)
    allocator.call(allocator.self, pointer, 0);
}

void *allocate(const tenon_allocator *allocator, int64_t size) {
  return allocateFrom(orHeap(allocator), size);
}

void release(const tenon_allocator *allocator, void *pointer) {
  releaseTo(orHeap(allocator), pointer);
}

} // namespace tenon::runtime
