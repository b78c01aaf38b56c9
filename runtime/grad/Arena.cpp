// A list of chunks, each a header and then its memory.
#include "runtime/grad/Arena.h"

#include "runtime/core/Allocator.h"
#include "runtime/core/Tensor.h"

#include <new>

// AddressSanitizer sees only whole chunks, unless it is told which of their bytes are in use.
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)(start), (void)(size))
#define ASAN_UNPOISON_MEMORY_REGION(start, size) ((void)(start), (void)(size))
#endif

namespace tenon::runtime {

constexpr int64_t minChunkSize = 4096;

/// Inserts it after the current chunk.
Arena::Chunk *Arena::addChunk(int64_t capacity) {
  void *block =
      capacity <= maxBytes ? allocateFrom(allocator, Chunk::headerSize + capacity) : nullptr;
  if (!block)
    return nullptr;
  Chunk *&link = position.chunk ? position.chunk->next : first;
  link = new (block) Chunk{link, capacity};
  ASAN_POISON_MEMORY_REGION(link->memory(), capacity);
  return link;
}

char *Arena::take(int64_t wanted) {
  if (wanted > maxBytes)
    return nullptr;
  int64_t size = alignUp(std::max<int64_t>(wanted, 1));
  if (!position.chunk || position.chunk->capacity - position.offset < size) {
    Chunk *next = position.chunk ? position.chunk->next : first;
    if (!next || next->capacity < size)
      next = addChunk(std::max({size, position.used / 2, minChunkSize}));
    if (!next)
      return nullptr;
    position.chunk = next;
    position.offset = 0;
  }
  char *memory = position.chunk->memory() + position.offset;
  ASAN_UNPOISON_MEMORY_REGION(memory, wanted);
  position.offset += size;
  position.used += size;
  peak = std::max(peak, position.used);
  return memory;
}

void Arena::rewind(Mark earlier) {
#ifdef __SANITIZE_ADDRESS__
  int64_t offset = earlier.offset;
  for (Chunk *chunk = earlier.chunk ? earlier.chunk : first; position.chunk; chunk = chunk->next) {
    bool isLast = chunk == position.chunk;
    ASAN_POISON_MEMORY_REGION(chunk->memory() + offset,
                              (isLast ? position.offset : chunk->capacity) - offset);
    if (isLast)
      break;
    offset = 0;
  }
#endif
  position = earlier;
}

// The room to spare is for sequences that get slowly longer. If there is no such chunk to be had,
// the next step grows as the first did.
void Arena::reset() {
  rewind({});
  if (!first || !first->next)
    return;
  releaseChunks();
  addChunk(peak + peak / 8);
}

void Arena::releaseChunks() {
  while (Chunk *chunk = first) {
    first = chunk->next;
    ASAN_UNPOISON_MEMORY_REGION(chunk->memory(), chunk->capacity);
    releaseTo(allocator, chunk);
  }
}

} // namespace tenon::runtime
