// Calls the host's allocator, or stands in for it with malloc.
#include "runtime/core/Allocator.h"

#include <cstdlib>

namespace tenon::runtime {

// Not every C library has aligned_alloc, so this pads the block and records the padding in the
// byte before the result.
void *allocate(const tenon_allocator *allocator, int64_t size) {
  if (size > PTRDIFF_MAX - TENON_ALIGNMENT)
    return nullptr;
  if (allocator && allocator->call)
    return allocator->call(allocator->self, nullptr, size);
  auto *block = static_cast<uint8_t *>(malloc(size + TENON_ALIGNMENT));
  if (!block)
    return nullptr;
  uint8_t padding = TENON_ALIGNMENT - reinterpret_cast<uintptr_t>(block) % TENON_ALIGNMENT;
  block[padding - 1] = padding;
  return block + padding;
}

void release(const tenon_allocator *allocator, void *pointer) {
  if (!pointer)
    return;
  if (allocator && allocator->call) {
    allocator->call(allocator->self, pointer, 0);
    return;
  }
  auto *bytes = static_cast<uint8_t *>(pointer);
  free(bytes - bytes[-1]);
}

} // namespace tenon::runtime
