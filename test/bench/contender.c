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
