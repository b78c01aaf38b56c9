/* The model "on_opencl", compiled by Tenon. Generated: do not edit. */
#ifndef TENON_MODEL_on_opencl_H
#define TENON_MODEL_on_opencl_H

#include <stdbool.h>
#include <tenon/tenon.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Input "/Input.1": f32[batch, 3] */
#define ON_OPENCL_INPUT_1_INDEX 0
#define ON_OPENCL_INPUT_1_DTYPE TENON_F32
#define ON_OPENCL_INPUT_1_RANK 2
static inline void on_opencl_input_1_shape(int64_t batch, int64_t extents[2]) {
  extents[0] = batch;
  extents[1] = 3;
}
static inline int64_t on_opencl_input_1_count(int64_t batch) {
  return 3 * batch;
}

/* Output "y": f32[batch, 2] */
#define ON_OPENCL_Y_INDEX 0
#define ON_OPENCL_Y_DTYPE TENON_F32
#define ON_OPENCL_Y_RANK 2
static inline void on_opencl_y_shape(int64_t batch, int64_t extents[2]) {
  extents[0] = batch;
  extents[1] = 2;
}
static inline int64_t on_opencl_y_count(int64_t batch) {
  return 2 * batch;
}

/* The bytes that a context holds for intermediate values, or -1 if the model refuses these
 * dimensions. The shapes and counts above hold only for dimensions that it accepts. */
int64_t on_opencl_workspace_size(int64_t batch);

/* The bytes that tenon_context_create_in() needs besides the workspace. */
#define ON_OPENCL_CONTEXT_SIZE 1360

/* For tenon_context_create(), and for callers that handle any model. */
extern const tenon_module on_opencl_module;

/* Runs the model on dense row-major tensors. Returns TENON_OK, or a status that
 * tenon_context_error() explains.
 *
 *   context  made for on_opencl_module
 *   batch    the dimension "batch"
 *   input_1  reads f32[batch, 3]
 *   y        writes f32[batch, 2]
 */
tenon_status on_opencl_run(tenon_context *context, int64_t batch, const float *input_1, float *y);

#ifdef __cplusplus
}
#endif

#endif
