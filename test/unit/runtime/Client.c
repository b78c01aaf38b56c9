/* A C99 program with a module of its own, which doubles three floats. */
#include "tenon/abi.h"

static tenon_status measure(const int64_t *dims, int64_t *extents, int64_t *workspaceSize,
                            tenon_fault *fault) {
  (void)dims;
  (void)fault;
  extents[0] = 3;
  *workspaceSize = 0;
  return TENON_OK;
}

static tenon_status run(tenon_invocation *invocation) {
  const float *x = invocation->buffers[0];
  float *y = invocation->buffers[1];
  for (int index = 0; index < 3; ++index)
    y[index] = 2 * x[index];
  return TENON_OK;
}

static const int64_t shape[] = {3};
static const int32_t inputDims[] = {-1};
static const tenon_tensor_info tensors[] = {{"x", TENON_F32, 1, shape, "f32[3]"},
                                            {"y", TENON_F32, 1, shape, "f32[3]"}};
static const tenon_function function = {.input_count = 1,
                                        .output_count = 1,
                                        .tensors = tensors,
                                        .input_dims = inputDims,
                                        .measure = measure,
                                        .run = run};
static const tenon_variant variant = {"baseline", {0}};
static const tenon_module twice = {.abi_version = TENON_ABI_VERSION,
                                   .function_count = 1,
                                   .variant_count = 1,
                                   .name = "twice",
                                   .functions = &function,
                                   .variants = &variant};

int main(void) {
  tenon_thread_pool *pool = NULL;
  tenon_context *context = NULL;
  tenon_context_options options = TENON_CONTEXT_OPTIONS_INIT;
  if (tenon_thread_pool_create(0, NULL, &pool))
    return 1;
  options.executor = tenon_thread_pool_executor(pool);
  if (tenon_context_create(&twice, &options, &context))
    return 2;

  float x[] = {1, 2, 3}, y[] = {0, 0, 0};
  tenon_tensor input = tenon_tensor_view(x, TENON_F32, 1, shape);
  tenon_tensor output = tenon_tensor_view(y, TENON_F32, 1, shape);
  input.offset = 2;
  input.strides[0] = -1;
  tenon_status status = tenon_call(context, &input, 1, &output, 1);
  tenon_context_destroy(context);
  tenon_thread_pool_destroy(pool);
  return status == TENON_OK && y[0] == 6 && y[1] == 4 && y[2] == 2 ? 0 : 3;
}
