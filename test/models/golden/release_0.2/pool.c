/* A tape that takes all its memory from the program. */
#include "tenon/grad.h"

static void *take(void *self, void *pointer, size_t size) {
  static char pool[1 << 14];
  size_t *used = self, start = *used + -(uintptr_t)(pool + *used) % TENON_ALIGNMENT;
  if (pointer || start + size > sizeof(pool))
    return NULL;
  *used = start + size;
  return pool + start;
}

int main(void) {
  size_t used = 0;
  tenon_context_options options = TENON_CONTEXT_OPTIONS_INIT;
  tenon_tape *tape;
  if (tenon_tape_create_with_allocator(&options, &tape) != TENON_INVALID_ARGUMENT || tape)
    return 1;
  options.allocator.self = &used;
  options.allocator.call = take;
  if (tenon_tape_create_with_allocator(&options, &tape))
    return 1;
  tenon_tape_destroy(tape);
  return used == 0;
}
