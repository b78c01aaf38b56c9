/* Gradients and training: a tape of compiled calls, optimizers and checkpoints. C99; link
 * tenon_grad. docs/training.md is the manual. */
#ifndef TENON_GRAD_H
#define TENON_GRAD_H

#include "tenon/tenon.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Owns models, parameters and variables, and records how each variable was computed. One thread
 * uses it at a time. */
typedef struct tenon_tape tenon_tape;

/* A module on a tape, with its parameters. It lasts as long as the tape. */
typedef struct tenon_model tenon_model;

/* Names a tensor on a tape. A parameter lasts as long as the tape. Any other variable never
 * changes, and lasts until tenon_tape_reset(); using it after that is TENON_STALE. */
typedef struct tenon_variable {
  uint64_t id;
} tenon_variable;

/* ---- Tapes ---- */

/* `options` may be null. They apply to the tape's own work and to all its models, so what they
 * point to must outlive it. On failure `*tape` is null. */
tenon_status tenon_tape_create(const tenon_context_options *options, tenon_tape **tape);
void tenon_tape_destroy(tenon_tape *tape);

/* The same for options that name an allocator, and otherwise TENON_INVALID_ARGUMENT. It does not
 * refer to malloc, and so a program without a heap can link it. */
tenon_status tenon_tape_create_with_allocator(const tenon_context_options *options,
                                              tenon_tape **tape);

/* Without an operating system the choice between the two is made in the caller, where an optimizing
 * compiler can see it. */
#if defined(__GNUC__) && !defined(__unix__) && !defined(__APPLE__) && !defined(_WIN32)
#define tenon_tape_create(options, tape)                                                           \
  __extension__({                                                                                  \
    const tenon_context_options *given_options_ = (options);                                       \
    (given_options_ && given_options_->allocator.call                                              \
         ? tenon_tape_create_with_allocator                                                        \
         : tenon_tape_create)(given_options_, (tape));                                             \
  })
#endif

/* Why the last call that returned a status failed, or "" if it did not. */
const char *tenon_tape_error(const tenon_tape *tape);

/* Forgets the recording and every variable but the parameters, and keeps their memory for the next
 * step. The parameters' gradients stay, and so do the values of the models' states. */
void tenon_tape_reset(tenon_tape *tape);

/* With recording off, results need no gradients and nothing is saved. It starts on. */
void tenon_tape_set_recording(tenon_tape *tape, int on);

/* ---- Variables ---- */

enum {
  TENON_NEEDS_GRADIENT = 1,
  /* Uses a dense, aligned tensor where it is. It must then stay unchanged until the reset. */
  TENON_BORROW = 2
};

/* Puts a copy of `value` on the tape. `flags` is 0, or some of the above joined by `|`. */
tenon_status tenon_variable_create(tenon_tape *tape, const tenon_tensor *value, uint32_t flags,
                                   tenon_variable *variable);

/* A dense view to read, which lasts as long as the variable. */
tenon_status tenon_variable_value(tenon_tape *tape, tenon_variable variable, tenon_tensor *value);

/* The same for the gradient so far of a parameter, or of a variable that was created with
 * TENON_NEEDS_GRADIENT. Ask again after tenon_tape_zero_gradients(). */
tenon_status tenon_variable_gradient(tenon_tape *tape, tenon_variable variable,
                                     tenon_tensor *gradient);

/* ---- Models ---- */

/* Adds a module. Each weight that it has a gradient for becomes a parameter in `scope`, starting
 * from its value in the module. A null `scope` means the module's name. Models in one scope share
 * the parameters that they name alike. A state that the model gives a first value, such as a
 * running mean, becomes a buffer: a parameter that calls update, and that has no gradient. */
tenon_status tenon_model_create(tenon_tape *tape, const tenon_module *module, const char *scope,
                                tenon_model **model);

/* Runs a model with the current parameters. The two arrays may be the same one. If it was compiled
 * with --loss, pass the target as one more input to get the loss as one more output. */
tenon_status tenon_model_call(tenon_model *model, const tenon_variable *inputs, int32_t input_count,
                              tenon_variable *outputs, int32_t output_count);

/* With training off, calls run the model that --eval named, on the current parameters and buffers.
 * They save nothing, and have no backward pass. It starts on. */
tenon_status tenon_model_set_training(tenon_model *model, int on);

/* The parameter for the weight called `name`, or the buffer. */
tenon_status tenon_model_parameter(tenon_model *model, const char *name, tenon_variable *parameter);

/* Each call takes a model's states from the last, and gradients pass back along that chain as far
 * as tenon_tape_reset(), which keeps the values. These two give the variable that the next call
 * will take, and replace it. Only a call or the latter gives a shape to a state with dimensions. */
tenon_status tenon_model_get_state(tenon_model *model, const char *name, tenon_variable *state);
tenon_status tenon_model_set_state(tenon_model *model, const char *name, tenon_variable state);

/* Begins a new sequence, as tenon_context_reset() does, but leaves the buffers as they are. */
tenon_status tenon_model_reset_states(tenon_model *model);

/* As tenon_context_set_seed() and tenon_context_get_seed(). A model's seed starts as the number of
 * models that its tape had before it, so that two of one module draw different numbers. */
tenon_status tenon_model_set_seed(tenon_model *model, uint64_t seed, uint64_t call);
tenon_status tenon_model_get_seed(tenon_model *model, uint64_t *seed, uint64_t *call);

/* ---- Parameters ---- */

/* Adds a parameter that belongs to no model, in the scope "". */
tenon_status tenon_parameter_create(tenon_tape *tape, const char *name, const tenon_tensor *value,
                                    tenon_variable *parameter);

/* Overwrites a parameter with a tensor of its type and shape. */
tenon_status tenon_parameter_assign(tenon_tape *tape, tenon_variable parameter,
                                    const tenon_tensor *value);

typedef struct tenon_parameter_info {
  tenon_variable variable;
  const char *scope;
  const char *name;
  int32_t is_buffer;
} tenon_parameter_info;

/* The parameters in the order that they were added. Null for an index out of range. */
int32_t tenon_tape_parameter_count(const tenon_tape *tape);
const tenon_parameter_info *tenon_tape_parameter(const tenon_tape *tape, int32_t index);

/* ---- Joining and cutting. A negative axis counts from the end. ---- */

/* Joins pieces of one type along an axis that they have, or along a new one. */
tenon_status tenon_concat(tenon_tape *tape, const tenon_variable *pieces, int32_t count,
                          int32_t axis, tenon_variable *whole);
tenon_status tenon_stack(tenon_tape *tape, const tenon_variable *pieces, int32_t count,
                         int32_t axis, tenon_variable *whole);

/* Their inverses. `sizes` has each piece's extent on the axis, or is null for equal pieces. */
tenon_status tenon_split(tenon_tape *tape, tenon_variable whole, int32_t axis, const int64_t *sizes,
                         tenon_variable *pieces, int32_t count);
tenon_status tenon_unstack(tenon_tape *tape, tenon_variable whole, int32_t axis,
                           tenon_variable *pieces, int32_t count);

/* Positions `start` up to but excluding `end` of an axis. */
tenon_status tenon_slice(tenon_tape *tape, tenon_variable whole, int32_t axis, int64_t start,
                         int64_t end, tenon_variable *piece);

/* ---- Gradients ---- */

/* Adds to each gradient that the results depend on. `seeds` has the gradient with respect to each
 * result, or is null for ones. A recorded call can be gone through once. */
tenon_status tenon_tape_backward(tenon_tape *tape, const tenon_variable *results,
                                 const tenon_tensor *seeds, int32_t count);

void tenon_tape_zero_gradients(tenon_tape *tape);

/* ---- Optimizers ----
 * These work on `count` parameters, or on all if `parameters` is null and `count` is 0. They skip
 * one that has received no gradient since the gradients were zeroed. Each parameter keeps its own
 * optimizer state, so the settings may differ from call to call. */

/* Scales gradients down so that the 2-norm of them all is at most `max_norm`. Unless `norm` is
 * null, it receives the norm that they had. */
tenon_status tenon_clip_gradients(tenon_tape *tape, const tenon_variable *parameters, int32_t count,
                                  double max_norm, double *norm);

/* The formulas and defaults are those of torch.optim. */
typedef struct tenon_sgd {
  double learning_rate;
  double momentum;
  double weight_decay;
  int32_t nesterov;
} tenon_sgd;

typedef struct tenon_adamw {
  double learning_rate;
  double beta1;
  double beta2;
  double epsilon;
  double weight_decay;
} tenon_adamw;

#define TENON_SGD_INIT {1e-3, 0, 0, 0}
#define TENON_ADAMW_INIT {1e-3, 0.9, 0.999, 1e-8, 1e-2}

tenon_status tenon_sgd_step(tenon_tape *tape, const tenon_variable *parameters, int32_t count,
                            const tenon_sgd *settings);
tenon_status tenon_adamw_step(tenon_tape *tape, const tenon_variable *parameters, int32_t count,
                              const tenon_adamw *settings);

/* ---- Checkpoints ---- */

/* Writes every parameter with its optimizer state. `position` is the program's own count of its
 * progress. A file at `path` is replaced only by a complete one. */
tenon_status tenon_checkpoint_save(tenon_tape *tape, const char *path, int64_t position);

/* The file must have exactly the tape's parameters. A failure changes nothing. `position` may be
 * null. */
tenon_status tenon_checkpoint_load(tenon_tape *tape, const char *path, int64_t *position);

/* The same bytes in memory, for devices without files. Their number grows when an optimizer first
 * gives a parameter its state. */
tenon_status tenon_checkpoint_size(tenon_tape *tape, size_t *size);
/* Writes that many bytes, and none if `capacity` is less. `buffer` needs no alignment. */
tenon_status tenon_checkpoint_save_memory(tenon_tape *tape, void *buffer, size_t capacity,
                                          int64_t position);
/* `size` may be more than the checkpoint's, such as that of a whole sector of flash. */
tenon_status tenon_checkpoint_load_memory(tenon_tape *tape, const void *data, size_t size,
                                          int64_t *position);

#ifdef __cplusplus
}
#endif

#endif
