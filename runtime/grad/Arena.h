// The memory of one training step: handed out in order, and taken back all at once.
#ifndef TENON_RUNTIME_GRAD_ARENA_H
#define TENON_RUNTIME_GRAD_ARENA_H

#include "tenon/tenon.h"

namespace tenon::runtime {

/// It grows by adding chunks, as what it has handed out must not move. reset() replaces them with
/// one that fits the largest step so far, so that any step no larger allocates nothing.
class Arena {
  struct Chunk {
    static constexpr int64_t headerSize = TENON_ALIGNMENT;
    Chunk *next;
    int64_t capacity;

    char *memory() { return reinterpret_cast<char *>(this) + headerSize; }
  };

public:
  struct Mark {
    Chunk *chunk = nullptr; ///< Null before the first.
    int64_t offset = 0;     ///< In that chunk.
    int64_t used = 0;       ///< In all of them.
  };

  explicit Arena(const tenon_allocator &allocator) : allocator(allocator) {}
  Arena(const Arena &) = delete;
  Arena &operator=(const Arena &) = delete;
  ~Arena() { releaseChunks(); }

  /// Memory aligned to TENON_ALIGNMENT, which is distinct even for a size of 0, or null.
  char *take(int64_t wanted);

  Mark mark() const { return position; }
  /// Takes back all that was handed out since `earlier`.
  void rewind(Mark earlier);
  void reset();

private:
  Chunk *addChunk(int64_t capacity);
  void releaseChunks();

  tenon_allocator allocator;
  Chunk *first = nullptr;
  Mark position;
  int64_t peak = 0;
};

/// Takes back what is handed out during its life, unless told to keep it.
class Scratch {
public:
  explicit Scratch(Arena &arena) : arena(arena), start(arena.mark()) {}
  Scratch(const Scratch &) = delete;
  Scratch &operator=(const Scratch &) = delete;
  ~Scratch() { arena.rewind(start); }

  /// Keeps what has been handed out so far.
  void keep() { start = arena.mark(); }

private:
  Arena &arena;
  Arena::Mark start;
};

} // namespace tenon::runtime

#endif
