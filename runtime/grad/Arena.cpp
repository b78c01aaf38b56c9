// A list of chunks, each a header and then its memory.
#include "runtime/grad/Arena.h"

#include "runtime/core/Allocator.h"
#include "runtime/core/Tensor.h"

#include <new>

namespace tenon::runtime {

constexpr int64_t headerSize = TENON_ALIGNMENT;
constexpr int64_t minChunkSize = 4096;

/// Inserts it after the current chunk.
Arena::Chunk *Arena::addChunk(int64_t capacity) {
  void *block = capacity <= maxBytes ? allocate(&allocator, headerSize + capacity) : nullptr;
  if (!block)
    return nullptr;
  Chunk *&link = position.chunk ? position.chunk->next : first;
  link = new (block) Chunk{link, capacity};
  return link;
}

char *Arena::take(int64_t size) {
  if (size > maxBytes)
    return nullptr;
  size = alignUp(std::max<int64_t>(size, 1));
  if (!position.chunk || position.chunk->capacity - position.offset < size) {
    Chunk *next = position.chunk ? position.chunk->next : first;
    if (!next || next->capacity < size)
      next = addChunk(std::max({size, position.used / 2, minChunkSize}));
    if (!next)
      return nullptr;
    position.chunk = next;
    position.offset = 0;
  }
  char *memory = reinterpret_cast<char *>(position.chunk) + headerSize + position.offset;
  position.offset += size;
  position.used += size;
  peak = std::max(peak, position.used);
  return memory;
}

// The room to spare is for sequences that get slowly longer. If there is no such chunk to be had,
// the next step grows as the first did.
void Arena::reset() {
  position = {};
  if (!first || !first->next)
    return;
  releaseChunks();
  addChunk(peak + peak / 8);
}

void Arena::releaseChunks() {
  while (Chunk *chunk = first) {
    first = chunk->next;
    release(&allocator, chunk);
  }
}

} // namespace tenon::runtime
