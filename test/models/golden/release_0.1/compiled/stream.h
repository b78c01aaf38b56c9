/* The model "stream", compiled by Tenon. Generated: do not edit. */
#ifndef TENON_MODEL_stream_H
#define TENON_MODEL_stream_H

#include <stdbool.h>
#include <tenon/tenon.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Input "x": f32[2] */
#define STREAM_X_INDEX 0
#define STREAM_X_DTYPE TENON_F32
#define STREAM_X_RANK 1
#define STREAM_X_SHAPE {2}
#define STREAM_X_COUNT 2

/* Input "count": i64[] */
#define STREAM_COUNT_INDEX 1
#define STREAM_COUNT_DTYPE TENON_I64
#define STREAM_COUNT_RANK 0
#define STREAM_COUNT_COUNT 1

/* Output "head": at most f32[2].
 * Its real shape is "[kept]", which tenon_context_output_shape() tells after a call.
 * The elements are dense in that shape, at the start of a buffer of the size below. */
#define STREAM_HEAD_INDEX 0
#define STREAM_HEAD_DTYPE TENON_F32
#define STREAM_HEAD_RANK 1
#define STREAM_HEAD_SHAPE {2}
#define STREAM_HEAD_COUNT 2

/* State "total": "f32[2]". The context keeps it; see tenon_context_get_state(). */
#define STREAM_TOTAL_INDEX 0
#define STREAM_TOTAL_DTYPE TENON_F32
#define STREAM_TOTAL_RANK 1
#define STREAM_TOTAL_SHAPE {2}

/* State "past": "f32[length]". The context keeps it; see tenon_context_get_state(). */
#define STREAM_PAST_INDEX 1
#define STREAM_PAST_DTYPE TENON_F32
#define STREAM_PAST_RANK 1
#define STREAM_PAST_LIMITS {4} /* 0 where an axis does not grow */

/* The bytes that a context holds for intermediate values. */
#define STREAM_WORKSPACE_SIZE 64

/* The bytes that tenon_context_create_in() needs besides the workspace. */
#define STREAM_CONTEXT_SIZE 1872

/* For tenon_context_create(), and for callers that handle any model. */
extern const tenon_module stream_module;

/* Runs the model on dense row-major tensors. Returns TENON_OK, or a status that
 * tenon_context_error() explains. A call that succeeds advances the context's state.
 *
 *   context  made for stream_module
 *   x        reads f32[2]
 *   count    reads i64[]
 *   head     writes at most f32[2]
 */
tenon_status stream_run(tenon_context *context, const float *x, const int64_t *count, float *head);

#ifdef __cplusplus
}
#endif

#endif
