/* Times each kernel that a context runs. C99; docs/c-api.md is the manual. */
#ifndef TENON_PROFILE_H
#define TENON_PROFILE_H

#include "tenon/tenon.h"

#ifdef __cplusplus
extern "C" {
#endif

/* One launch of a kernel, on all the threads that shared it. Later versions may add fields. */
typedef struct tenon_step {
  const char *name; /* the model's node that does most of its work; lasts as long as the module */
  int32_t index;    /* among the module's steps: the model's, then forward's, then backward's */
  int64_t start_ns; /* on the system's monotonic clock */
  int64_t duration_ns;
  int64_t flops; /* arithmetic operations for this call's dimensions; a multiply-add is two */
  int64_t bytes; /* read and written, each element counted once */
} tenon_step;

/* Runs on the thread that makes the call, after each step. Its own time is not counted. It must
 * not use the context. */
typedef void (*tenon_step_callback)(void *self, const tenon_step *step);

/* Reports every step of later calls to `callback`, until this is called with a null one. */
tenon_status tenon_context_profile(tenon_context *context, tenon_step_callback callback,
                                   void *self);

#ifdef __cplusplus
}
#endif

#endif
