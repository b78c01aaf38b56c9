/* A program against tenon.h, dlpack.h, profile.h and the generated headers of release 0.1.
 * Usage: inference lookup.weights */
#include "affine.h"
#include "check.h"
#include "lookup.h"
#include "stream.h"

#include <tenon/dlpack.h>
#include <tenon/profile.h>

#if TENON_VERSION_MAJOR == 0 && TENON_VERSION_MINOR == 0 || TENON_VERSION_PATCH < 0
#error "this needs Tenon 0.1"
#endif

static const float points[] = {1, 0, 0, 1, 1, 1};
static const int64_t points_shape[] = {2, 3};

static char *align(char *memory) {
  return memory + (TENON_ALIGNMENT - (uintptr_t)memory % TENON_ALIGNMENT);
}

static void check_numbers(void) {
  const tenon_status statuses[] = {TENON_OK,
                                   TENON_INVALID_ARGUMENT,
                                   TENON_TYPE_MISMATCH,
                                   TENON_SHAPE_MISMATCH,
                                   TENON_OVERLAP,
                                   TENON_INDEX_OUT_OF_RANGE,
                                   TENON_OUT_OF_MEMORY,
                                   TENON_UNSUPPORTED_CPU,
                                   TENON_ABI_MISMATCH,
                                   TENON_SYSTEM_ERROR,
                                   TENON_NO_GRADIENT,
                                   TENON_STALE,
                                   TENON_BAD_CHECKPOINT,
                                   TENON_CHECKPOINT_MISMATCH,
                                   TENON_NO_WEIGHTS,
                                   TENON_BAD_WEIGHTS,
                                   TENON_WEIGHTS_MISMATCH,
                                   TENON_PENDING,
                                   TENON_NO_DEVICE,
                                   TENON_DEVICE_LOST,
                                   TENON_DEVICE_ERROR,
                                   TENON_STATE_FULL};
  for (tenon_status status = 0; status < 22; ++status)
    CHECK(statuses[status] == status && *tenon_status_message(status));

  const struct {
    tenon_dtype dtype;
    const char *name;
    size_t size;
  } types[] = {{TENON_BOOL, "bool", 1},
               {TENON_I8, "i8", 1},
               {TENON_I16, "i16", 2},
               {TENON_I32, "i32", 4},
               {TENON_I64, "i64", 8},
               {TENON_U8, "u8", 1},
               {TENON_U16, "u16", 2},
               {TENON_U32, "u32", 4},
               {TENON_U64, "u64", 8},
               {TENON_F16, "f16", 2},
               {TENON_BF16, "bf16", 2},
               {TENON_F32, "f32", 4},
               {TENON_F64, "f64", 8},
               {TENON_COMPLEX64, "complex64", 8},
               {TENON_COMPLEX128, "complex128", 16}};
  for (tenon_dtype dtype = 0; dtype < 15; ++dtype) {
    CHECK(types[dtype].dtype == dtype && tenon_dtype_size(dtype) == types[dtype].size);
    CHECK_TEXT(tenon_dtype_name(dtype), types[dtype].name);
  }
  CHECK(TENON_MAX_RANK >= 8 && TENON_ALIGNMENT == 64);
}

static void check_descriptor(void) {
  const tenon_module *module = &affine_module;
  CHECK_TEXT(tenon_module_name(module), "affine");
  CHECK(tenon_module_input_count(module) == 1 && tenon_module_output_count(module) == 1);
  const tenon_tensor_info *input = tenon_module_input(module, AFFINE_INPUT_1_INDEX);
  CHECK_TEXT(input->name, "/Input.1");
  CHECK_TEXT(input->text, "f32[batch, 3]");
  CHECK(input->dtype == AFFINE_INPUT_1_DTYPE && input->rank == AFFINE_INPUT_1_RANK);
  CHECK(input->shape[0] == -1 && input->shape[1] == 3);
  CHECK_TEXT(tenon_module_output(module, AFFINE_Y_INDEX)->name, "y");
  CHECK(tenon_module_dim_count(module) == 1);
  CHECK_TEXT(tenon_module_dim_name(module, 0), "batch");
  CHECK(tenon_module_variant_count(module) >= 1);
  size_t size;
  const uint8_t *metadata = tenon_module_metadata(module, &size);
  CHECK(size > 8 && memcmp(metadata + 4, "TNMD", 4) == 0);

  int64_t extents[AFFINE_Y_RANK];
  affine_y_shape(7, extents);
  CHECK(extents[0] == 7 && extents[1] == 2 && affine_y_count(7) == 14);
  CHECK(affine_workspace_size(7) >= 0 && affine_workspace_size(-1) == -1);
}

/* An allocator that counts its blocks, and keeps the start of each in front of it. */
static void *count_blocks(void *self, void *pointer, size_t size) {
  char *block;
  if (pointer) {
    memcpy(&block, (char *)pointer - sizeof(block), sizeof(block));
    free(block);
    --*(int *)self;
    return NULL;
  }
  block = malloc(size + sizeof(block) + TENON_ALIGNMENT);
  char *aligned = align(block + sizeof(block));
  memcpy(aligned - sizeof(block), &block, sizeof(block));
  ++*(int *)self;
  return aligned;
}

static void run_backwards(void *self, tenon_task task, void *data, int32_t parts) {
  (void)self;
  for (int32_t part = parts - 1; part >= 0; --part)
    task(data, part, parts);
}

static void check_typed_calls(void) {
  int blocks = 0;
  const tenon_allocator allocator = {.self = &blocks, .call = count_blocks};
  tenon_thread_pool *pool;
  CHECK_OK(tenon_thread_pool_create(2, &allocator, &pool));
  const tenon_executor executors[] = {
      tenon_thread_pool_executor(pool),
      {.self = NULL, .thread_count = 3, .parallel_for = run_backwards}};
  for (int index = 0; index < 2; ++index) {
    tenon_context_options options = TENON_CONTEXT_OPTIONS_INIT;
    CHECK(options.size == sizeof(options));
    options.allocator = allocator;
    options.executor = executors[index];
    options.cpu_variant =
        tenon_module_variant_name(&affine_module, tenon_module_variant_count(&affine_module) - 1);
    tenon_context *context;
    CHECK_OK(tenon_context_create(&affine_module, &options, &context));
    CHECK_TEXT(tenon_context_variant(context), options.cpu_variant);
    const tenon_reserve what = index ? TENON_RESERVE_DENSE : TENON_RESERVE_ANY_LAYOUT;
    CHECK_OK(tenon_context_reserve(context, points_shape, what));
    float y[4];
    CHECK_OK(affine_run(context, 2, points, y));
    CHECK_FLOATS(y, 11, 22, 19, 32);
    CHECK_TEXT(tenon_context_error(context), "");
    CHECK(affine_run(context, 2, NULL, y) == TENON_INVALID_ARGUMENT);
    CHECK(*tenon_context_error(context));
    tenon_context_destroy(context);
  }
  CHECK(blocks > 0);
  tenon_thread_pool_destroy(pool);
  CHECK(blocks == 0);
}

static void count_step(void *self, const tenon_step *step) {
  CHECK(step->name && step->index >= 0 && step->start_ns >= 0 && step->duration_ns >= 0);
  CHECK(step->bytes > 0);
  *(int64_t *)self += step->flops;
}

static void check_generic_calls(void) {
  tenon_context *context;
  CHECK_OK(tenon_context_create(&affine_module, NULL, &context));
  tenon_tensor x = tenon_tensor_view(points, TENON_F32, 2, points_shape), y;
  CHECK(x.data == points && x.dtype == TENON_F32 && x.rank == 2 && tenon_tensor_size(&x) == 24);
  x.offset = 3; /* the rows in reverse */
  x.strides[0] = -3;

  int64_t workspace_size;
  CHECK_OK(tenon_context_measure(context, points_shape, &workspace_size, &y, 1));
  CHECK(workspace_size == affine_workspace_size(2) && y.shape[0] == 2);
  CHECK_OK(tenon_infer_outputs(context, &x, 1, &y, 1));
  CHECK_OK(tenon_tensor_allocate(&y, NULL));

  int64_t flops = 0;
  const tenon_step_callback callback = count_step;
  CHECK_OK(tenon_context_profile(context, callback, &flops));
  CHECK_OK(tenon_call(context, &x, 1, &y, 1));
  CHECK_FLOATS(y.data, 19, 32, 11, 22);
  CHECK(flops > 0);
  CHECK_OK(tenon_context_profile(context, NULL, NULL));

  x = tenon_tensor_view(points, TENON_F32, 2, points_shape);
  tenon_future *future;
  CHECK_OK(tenon_submit(context, &x, 1, &y, 1, &future));
  CHECK_OK(tenon_future_wait(future, TENON_FOREVER));
  CHECK_FLOATS(y.data, 11, 22, 19, 32);
  CHECK_TEXT(tenon_future_error(future), "");
  const tenon_timings timings = tenon_future_timings(future);
  CHECK(timings.queued_ns >= 0 && timings.run_ns >= 0 && timings.device_ns == 0);
  tenon_future_destroy(future);

  x.dtype = TENON_I32;
  CHECK(tenon_call(context, &x, 1, &y, 1) == TENON_TYPE_MISMATCH);
  tenon_tensor_free(&y, NULL);
  tenon_context_destroy(context);
}

/* The start of DLPack's own struct. */
struct DLManagedTensorVersioned {
  uint32_t version[2];
  void *manager;
  void (*deleter)(struct DLManagedTensorVersioned *self);
  uint64_t flags;
  void *dl_tensor;
};

static void set_flag(void *owner) { *(int *)owner = 1; }

static void check_dlpack(void) {
  tenon_tensor x = tenon_tensor_view(points, TENON_F32, 2, points_shape), again;
  struct DLManagedTensorVersioned *managed;
  int released = 0;
  CHECK_OK(tenon_tensor_to_dlpack(&x, set_flag, &released, NULL, &managed));
  CHECK_OK(tenon_tensor_from_dlpack(&managed->dl_tensor, &again));
  CHECK(again.data == points && again.shape[1] == 3 && again.strides[0] == 3);
  managed->deleter(managed);
  CHECK(released);
}

static void look_up(tenon_weights *weights) {
  static char memory[LOOKUP_CONTEXT_SIZE + LOOKUP_WORKSPACE_SIZE];
  CHECK_OK(tenon_weights_verify(weights));
  CHECK_TEXT(weights->error, "");
  tenon_context *context;
  CHECK_OK(tenon_context_create_in(weights->module, NULL, memory, sizeof(memory), &context));

  const int64_t shape[LOOKUP_ROWS_RANK] = LOOKUP_ROWS_SHAPE;
  CHECK(shape[0] == 2 && shape[1] == 2);
  int32_t ids[LOOKUP_INT_INPUT_COUNT] = {2, -3};
  float rows[LOOKUP_ROWS_COUNT];
  CHECK_OK(lookup_run(context, ids, rows));
  CHECK_FLOATS(rows, 5, 6, 1, 2);
  ids[0] = 3;
  CHECK(lookup_run(context, ids, rows) == TENON_INDEX_OUT_OF_RANGE);
  tenon_context_destroy(context);
  tenon_weights_close(weights);
}

static void check_weights(const char *path) {
  tenon_context *context;
  CHECK(tenon_context_create(&lookup_module, NULL, &context) == TENON_NO_WEIGHTS);
  tenon_weights weights;
  CHECK_OK(tenon_weights_open(&weights, &lookup_module, path));
  look_up(&weights);

  static char flash[TENON_ALIGNMENT + 4096];
  FILE *file = fopen(path, "rb");
  CHECK(file && fread(align(flash), 1, 4096, file) > 0 && fclose(file) == 0);
  CHECK_OK(tenon_weights_attach(&weights, &lookup_module, align(flash), 4096));
  look_up(&weights);
}

static void check_state(void) {
  CHECK(tenon_module_state_count(&stream_module) == 2);
  CHECK_TEXT(tenon_module_state(&stream_module, STREAM_PAST_INDEX)->name, "past");
  const int64_t shape[STREAM_TOTAL_RANK] = STREAM_TOTAL_SHAPE, limits[] = STREAM_PAST_LIMITS;
  CHECK(shape[0] == 2 && limits[0] == 4);

  static char workspace[TENON_ALIGNMENT + STREAM_WORKSPACE_SIZE];
  tenon_context *context;
  CHECK_OK(tenon_context_create(&stream_module, NULL, &context));
  CHECK_OK(tenon_context_set_workspace(context, align(workspace), STREAM_WORKSPACE_SIZE));
  const float x[STREAM_X_COUNT] = {1, 10};
  const int64_t count = 1;
  float head[STREAM_HEAD_COUNT];
  int64_t extents[STREAM_HEAD_RANK];
  CHECK_OK(stream_run(context, x, &count, head));
  CHECK_OK(stream_run(context, x, &count, head));
  CHECK_OK(tenon_context_output_shape(context, STREAM_HEAD_INDEX, extents));
  CHECK(extents[0] == 1 && head[0] == 2);
  CHECK(stream_run(context, x, &count, head) == TENON_STATE_FULL);

  tenon_tensor past;
  CHECK_OK(tenon_context_get_state(context, STREAM_PAST_INDEX, &past));
  CHECK(past.dtype == STREAM_PAST_DTYPE && past.shape[0] == 4);
  CHECK_FLOATS((float *)past.data + past.offset, 1, 10, 1, 10);
  past.shape[0] = 2;
  CHECK_OK(tenon_context_set_state(context, STREAM_PAST_INDEX, &past));
  CHECK_OK(stream_run(context, x, &count, head));
  CHECK(head[0] == 3);
  CHECK_OK(tenon_context_reset(context));
  CHECK_OK(stream_run(context, x, &count, head));
  CHECK(head[0] == 1);
  tenon_context_destroy(context);
}

int main(int count, char **arguments) {
  CHECK(count == 2);
  check_numbers();
  check_descriptor();
  check_typed_calls();
  check_generic_calls();
  check_dlpack();
  check_weights(arguments[1]);
  check_state();
  return 0;
}
