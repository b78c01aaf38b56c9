/* Decodes until the cache is full: in a context that was reserved, and then in one that lives in
 * static memory. Prints the first element of each step's output. */
#include "decoder.h"

#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition)                                                                           \
  if (!(condition)) {                                                                              \
    fprintf(stderr, "line %d: %s\n", __LINE__, tenon_context_error(context));                      \
    exit(1);                                                                                       \
  }

enum { LIMIT = 40, WORKSPACE = 1 << 16 };

static int allocations;

static void *allocate(void *self, void *pointer, size_t size) {
  static char heap[1 << 18];
  static size_t used;
  (void)self;
  if (pointer || size + TENON_ALIGNMENT > sizeof heap - used)
    return NULL;
  ++allocations;
  used += -(uintptr_t)(heap + used) % TENON_ALIGNMENT + size;
  return heap + used - size;
}

static void decode(tenon_context *context) {
  float mask[LIMIT + 1] = {0}, y[32];
  int64_t limits[DECODER_PAST_KEY_RANK] = DECODER_PAST_KEY_LIMITS, token = 0;
  tenon_tensor cache;
  for (int step = 0; step < limits[2]; ++step) {
    token = step % 9;
    CHECK(decoder_run(context, 1, step + 1, &token, mask, y) == TENON_OK);
    printf("%.7f\n", y[0]);
  }
  CHECK(decoder_run(context, 1, LIMIT + 1, &token, mask, y) == TENON_STATE_FULL);
  CHECK(tenon_context_get_state(context, DECODER_PAST_VALUE_INDEX, &cache) == TENON_OK);
  CHECK(cache.shape[2] == LIMIT);
  CHECK(tenon_context_get_state(context, 2, &cache) == TENON_INVALID_ARGUMENT);
  CHECK(tenon_context_reset(context) == TENON_OK);
  CHECK(decoder_run(context, 1, 1, &token, mask, y) == TENON_OK);
}

int main(void) {
  static char memory[DECODER_CONTEXT_SIZE + WORKSPACE];
  tenon_context *context = NULL;
  tenon_context_options options = TENON_CONTEXT_OPTIONS_INIT;
  int64_t largest[] = {1, LIMIT + 1};
  options.allocator.call = allocate;
  CHECK(tenon_module_state_count(&decoder_module) == 2);
  CHECK(tenon_module_dim_count(&decoder_module) == 2);
  CHECK(tenon_context_create(&decoder_module, &options, &context) == TENON_OK);
  CHECK(tenon_context_reserve(context, largest, TENON_RESERVE_DENSE) == TENON_OK);
  allocations = 0;
  decode(context);
  CHECK(allocations == 0);
  tenon_context_destroy(context);

  size_t size = DECODER_CONTEXT_SIZE + (size_t)decoder_workspace_size(1, LIMIT + 1);
  CHECK(size <= sizeof memory);
  CHECK(tenon_context_create_in(&decoder_module, NULL, memory, size, &context) == TENON_OK);
  decode(context);
  tenon_context_destroy(context);
  return 0;
}
