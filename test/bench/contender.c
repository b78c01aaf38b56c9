/* What contenders.py calls, beside a model's entry point, in the library that it links. */
#include "model.h"
#include "tenon/profile.h"

tenon_context *open_context(int threads, const char *variant) {
  tenon_context_options options = TENON_CONTEXT_OPTIONS_INIT;
  options.cpu_variant = variant;
  tenon_thread_pool *pool = NULL;
  if (threads > 1 && tenon_thread_pool_create(threads, NULL, &pool) == TENON_OK)
    options.executor = tenon_thread_pool_executor(pool);
  tenon_context *context = NULL;
  tenon_context_create(&model_module, &options, &context);
  return context;
}

/* The elements that the buffer of one of `count` outputs needs, for any data. */
int64_t count_largest(tenon_context *context, const int64_t *dims, int index, int count) {
  tenon_tensor outputs[count];
  if (tenon_context_measure(context, dims, NULL, outputs, count) != TENON_OK)
    return -1;
  int64_t elements = 1;
  for (int axis = 0; axis < outputs[index].rank; ++axis)
    elements *= outputs[index].shape[axis];
  return elements;
}

/* Where the last call left an output that has no bound. */
void *find_in_context(tenon_context *context, int index) {
  tenon_tensor view;
  return tenon_context_get_output(context, index, &view) == TENON_OK ? view.data : NULL;
}

static int64_t flops;

static void count(void *self, const tenon_step *step) { flops += step->flops; }

void start_counting(tenon_context *context) {
  flops = 0;
  tenon_context_profile(context, count, NULL);
}

int64_t stop_counting(tenon_context *context) {
  tenon_context_profile(context, NULL, NULL);
  return flops;
}

static void add_time(void *self, const tenon_step *step) {
  ((int64_t *)self)[step->index] += step->duration_ns;
}

/* Until stop_counting(), each step adds its nanoseconds to its entry of `totals`. */
void start_timing(tenon_context *context, int64_t *totals) {
  tenon_context_profile(context, add_time, totals);
}
