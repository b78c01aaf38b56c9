// What a caller may see and change of the place that a context's random numbers come from.
#include "runtime/core/Context.h"

using namespace tenon::runtime;

tenon_status tenon_context_set_seed(tenon_context *context, uint64_t seed, uint64_t call) {
  if (!enter(context))
    return TENON_INVALID_ARGUMENT;
  context->seed = {seed, call};
  return TENON_OK;
}

tenon_status tenon_context_get_seed(tenon_context *context, uint64_t *seed, uint64_t *call) {
  if (!enter(context))
    return TENON_INVALID_ARGUMENT;
  if (!seed || !call)
    return context->fail(TENON_INVALID_ARGUMENT, "the pointer for the seed or the call is null");
  *seed = context->seed.seed;
  *call = context->seed.call;
  return TENON_OK;
}
