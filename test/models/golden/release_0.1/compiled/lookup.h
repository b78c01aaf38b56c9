/* The model "lookup", compiled by Tenon. Generated: do not edit. */
#ifndef TENON_MODEL_lookup_H
#define TENON_MODEL_lookup_H

#include <stdbool.h>
#include <tenon/tenon.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Input "int": i32[2] */
#define LOOKUP_INT_INPUT_INDEX 0
#define LOOKUP_INT_INPUT_DTYPE TENON_I32
#define LOOKUP_INT_INPUT_RANK 1
#define LOOKUP_INT_INPUT_SHAPE {2}
#define LOOKUP_INT_INPUT_COUNT 2

/* Output "rows": f32[2, 2] */
#define LOOKUP_ROWS_INDEX 0
#define LOOKUP_ROWS_DTYPE TENON_F32
#define LOOKUP_ROWS_RANK 2
#define LOOKUP_ROWS_SHAPE {2, 2}
#define LOOKUP_ROWS_COUNT 4

/* The bytes that a context holds for intermediate values. */
#define LOOKUP_WORKSPACE_SIZE 0

/* The bytes that tenon_context_create_in() needs besides the workspace. */
#define LOOKUP_CONTEXT_SIZE 1328

/* For tenon_weights_open(), which gives the module that contexts take. */
extern const tenon_module lookup_module;

/* Runs the model on dense row-major tensors. Returns TENON_OK, or a status that
 * tenon_context_error() explains.
 *
 *   context    made for lookup_module
 *   int_input  reads i32[2]
 *   rows       writes f32[2, 2]
 */
tenon_status lookup_run(tenon_context *context, const int32_t *int_input, float *rows);

#ifdef __cplusplus
}
#endif

#endif
