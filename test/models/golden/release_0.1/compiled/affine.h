/* The model "affine", compiled by Tenon. Generated: do not edit. */
#ifndef TENON_MODEL_affine_H
#define TENON_MODEL_affine_H

#include <stdbool.h>
#include <tenon/tenon.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifndef TENON_EXTENT_FUNCTIONS
#define TENON_EXTENT_FUNCTIONS
static inline int64_t tenon_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t tenon_max(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t tenon_floordiv(int64_t a, int64_t b) {
  return b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0));
}
#endif

/* Input "/Input.1": f32[batch, 3] */
#define AFFINE_INPUT_1_INDEX 0
#define AFFINE_INPUT_1_DTYPE TENON_F32
#define AFFINE_INPUT_1_RANK 2
static inline void affine_input_1_shape(int64_t batch, int64_t extents[2]) {
  extents[0] = batch;
  extents[1] = 3;
}
static inline int64_t affine_input_1_count(int64_t batch) {
  return 3 * batch;
}

/* Output "y": f32[batch, 2] */
#define AFFINE_Y_INDEX 0
#define AFFINE_Y_DTYPE TENON_F32
#define AFFINE_Y_RANK 2
static inline void affine_y_shape(int64_t batch, int64_t extents[2]) {
  extents[0] = batch;
  extents[1] = 2;
}
static inline int64_t affine_y_count(int64_t batch) {
  return 2 * batch;
}

/* The bytes that a context holds for intermediate values, or -1 if the model refuses these
 * dimensions. The shapes and counts above hold only for dimensions that it accepts. */
int64_t affine_workspace_size(int64_t batch);

/* The bytes that tenon_context_create_in() needs besides the workspace. */
#define AFFINE_CONTEXT_SIZE 1952

/* For tenon_context_create(), and for callers that handle any model. */
extern const tenon_module affine_module;

/* Runs the model on dense row-major tensors. Returns TENON_OK, or a status that
 * tenon_context_error() explains.
 *
 *   context  made for affine_module
 *   batch    the dimension "batch"
 *   input_1  reads f32[batch, 3]
 *   y        writes f32[batch, 2]
 */
tenon_status affine_run(tenon_context *context, int64_t batch, const float *input_1, float *y);

/* Input "target": f32[batch, 2] */
#define AFFINE_TARGET_DTYPE TENON_F32
#define AFFINE_TARGET_RANK 2
static inline void affine_target_shape(int64_t batch, int64_t extents[2]) {
  extents[0] = batch;
  extents[1] = 2;
}
static inline int64_t affine_target_count(int64_t batch) {
  return 2 * batch;
}

/* Input "w": f32[3, 2] */
#define AFFINE_W_DTYPE TENON_F32
#define AFFINE_W_RANK 2
#define AFFINE_W_SHAPE {3, 2}
#define AFFINE_W_COUNT 6
static inline void affine_w_shape(int64_t batch, int64_t extents[2]) {
  (void)batch;
  extents[0] = 3;
  extents[1] = 2;
}
static inline int64_t affine_w_count(int64_t batch) {
  (void)batch;
  return 6;
}

/* Input "b": f32[2] */
#define AFFINE_B_DTYPE TENON_F32
#define AFFINE_B_RANK 1
#define AFFINE_B_SHAPE {2}
#define AFFINE_B_COUNT 2
static inline void affine_b_shape(int64_t batch, int64_t extents[1]) {
  (void)batch;
  extents[0] = 2;
}
static inline int64_t affine_b_count(int64_t batch) {
  (void)batch;
  return 2;
}

/* The bytes that affine_forward() saves for affine_backward(), as tenon_context_measure_saved()
 * also gives them. Unless they are aligned to TENON_ALIGNMENT, each call copies them. */
static inline int64_t affine_saved_size(int64_t batch) {
  return 64 * tenon_floordiv(batch + 7, 8);
}

/* Runs the model with the caller's values for the weights that get gradients,
 * and saves what the backward pass needs.
 *
 *   context  made for affine_module
 *   batch    the dimension "batch"
 *   input_1  reads f32[batch, 3]
 *   target   reads f32[batch, 2]
 *   w        reads f32[3, 2]
 *   b        reads f32[2]
 *   y        writes f32[batch, 2]
 *   loss     writes f32[]
 *   saved    writes the saved values
 */
tenon_status affine_forward(
    tenon_context *context,
    int64_t batch,
    const float *input_1,
    const float *target,
    const float *w,
    const float *b,
    float *y,
    float *loss,
    uint8_t *saved);

/* Given the inputs and the saved values of a forward pass, turns the gradient d_Y
 * of each output Y into the gradient grad_X of each X. It overwrites those.
 *
 *   context       made for affine_module
 *   batch         the dimension "batch"
 *   input_1       reads f32[batch, 3]
 *   target        reads f32[batch, 2]
 *   w             reads f32[3, 2]
 *   b             reads f32[2]
 *   d_loss        reads f32[]
 *   saved         reads the saved values
 *   grad_input_1  writes f32[batch, 3]
 *   grad_w        writes f32[3, 2]
 *   grad_b        writes f32[2]
 */
tenon_status affine_backward(
    tenon_context *context,
    int64_t batch,
    const float *input_1,
    const float *target,
    const float *w,
    const float *b,
    const float *d_loss,
    const uint8_t *saved,
    float *grad_input_1,
    float *grad_w,
    float *grad_b);

#ifdef __cplusplus
}
#endif

#endif
