/* Calls a compiled model through its typed entry point, on two threads, and prints the CPU variant.
 *
 *   program DIM... INPUT_FILE... OUTPUT_FILE...
 *
 * The files hold raw elements. The build defines ARGUMENTS as those of model_run after the context,
 * in terms of `dims` and `buffers`. The exit status is Tenon's, or 100 for a bad file. */
#include "model.h"

#include <stdio.h>
#include <stdlib.h>

enum { MAX_COUNT = 64, BAD_FILE = 100 };

static tenon_context *context;

static void check(tenon_status status) {
  if (status == TENON_OK)
    return;
  fprintf(stderr, "%s\n", context ? tenon_context_error(context) : tenon_status_message(status));
  exit(status);
}

static void *read_file(const char *path) {
  FILE *file = fopen(path, "rb");
  if (!file || fseek(file, 0, SEEK_END))
    exit(BAD_FILE);
  size_t size = (size_t)ftell(file);
  void *data = malloc(size + 1);
  rewind(file);
  if (!data || fread(data, 1, size, file) != size || fclose(file))
    exit(BAD_FILE);
  return data;
}

static void write_file(const char *path, const tenon_tensor *tensor) {
  size_t size = (size_t)tenon_tensor_size(tensor);
  FILE *file = fopen(path, "wb");
  if (!file || fwrite(tensor->data, 1, size, file) != size || fclose(file))
    exit(BAD_FILE);
}

int main(int argc, char **argv) {
  int dim_count = tenon_module_dim_count(&model_module);
  int input_count = tenon_module_input_count(&model_module);
  int output_count = tenon_module_output_count(&model_module);
  if (argc != 1 + dim_count + input_count + output_count || argc > MAX_COUNT)
    return BAD_FILE;

  tenon_thread_pool *pool;
  check(tenon_thread_pool_create(2, NULL, &pool));
  tenon_context_options options = TENON_CONTEXT_OPTIONS_INIT;
  options.executor = tenon_thread_pool_executor(pool);
  check(tenon_context_create(&model_module, &options, &context));

  int64_t dims[MAX_COUNT] = {0};
  void *buffers[MAX_COUNT];
  tenon_tensor outputs[MAX_COUNT];
  for (int i = 0; i < dim_count; ++i)
    dims[i] = atoll(*++argv);
  for (int i = 0; i < input_count; ++i)
    buffers[i] = read_file(*++argv);
  check(tenon_context_measure(context, dims, NULL, outputs, output_count));
  for (int i = 0; i < output_count; ++i) {
    check(tenon_tensor_allocate(&outputs[i], NULL));
    buffers[input_count + i] = outputs[i].data;
  }

  check(model_run(context, ARGUMENTS));
  for (int i = 0; i < output_count; ++i)
    write_file(*++argv, &outputs[i]);
  puts(tenon_context_variant(context));
  tenon_context_destroy(context);
  tenon_thread_pool_destroy(pool);
  return 0;
}
