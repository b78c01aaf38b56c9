// Memory from a tenon_allocator, which may be null or empty.
#ifndef TENON_RUNTIME_CORE_ALLOCATOR_H
#define TENON_RUNTIME_CORE_ALLOCATOR_H

#include "tenon/tenon.h"

namespace tenon::runtime {

/// Returns memory aligned to TENON_ALIGNMENT, or null. `size` must be positive.
void *allocate(const tenon_allocator *allocator, int64_t size);

/// Does nothing for a null pointer.
void release(const tenon_allocator *allocator, void *pointer);

/// The same in two steps, so that a program whose contexts and tapes are all in its own memory does
/// not link malloc. The last two need an allocator that is not empty.
tenon_allocator orHeap(const tenon_allocator *allocator);
void *allocateFrom(tenon_allocator allocator, int64_t size);
void releaseTo(tenon_allocator allocator, void *pointer);

constexpr int64_t alignUp(int64_t size) { return (size + TENON_ALIGNMENT - 1) & -TENON_ALIGNMENT; }

} // namespace tenon::runtime

#endif
