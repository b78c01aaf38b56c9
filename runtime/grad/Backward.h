// One backward pass, as the rules of a record see it: the memory of gradients, and their sums.
#ifndef TENON_RUNTIME_GRAD_BACKWARD_H
#define TENON_RUNTIME_GRAD_BACKWARD_H

#include "runtime/grad/Tape.h"

namespace tenon::runtime {

/// Runs of bytes at equal distances.
struct Rows {
  char *data;
  int64_t stride;
};

/// Functions that return a bool or a pointer fail only for want of memory.
class Backward {
public:
  explicit Backward(tenon_tape &tape) : tape(tape), scratch(tape.arena) {}

  /// Where to write a whole new part of a variable's gradient: the gradient itself if this is the
  /// first, and otherwise memory that endPart() adds to it.
  char *beginPart(Variable &variable);
  void endPart(Variable &variable, char *part);

  /// Makes the gradient's memory hold its value, even if that is zero.
  bool materialize(Variable &variable);

  /// Adds `count` rows of `size` bytes.
  void add(tenon_dtype dtype, Rows to, Rows from, int64_t count, int64_t size);

  /// Recycles the gradient of a computed variable, which has been passed on.
  void finish(Variable &variable);

  tenon_tape &tape;

private:
  struct FreeBlock {
    FreeBlock *next;
    int64_t size;
  };

  char *take(int64_t size);
  void recycle(char *memory, int64_t size);

  Scratch scratch;
  FreeBlock *freeBlocks = nullptr;
};

} // namespace tenon::runtime

#endif
