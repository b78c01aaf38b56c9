/* `compute` with ONNX Runtime's C API. Its Python package has the library but no header, so the
 * functions are taken from the API's table by their positions, which its ABI never changes. */
#include "first_result.h"

enum {
  CREATE_ENV = 3,
  CREATE_SESSION = 7,
  RUN = 9,
  CREATE_SESSION_OPTIONS = 10,
  SET_INTRA_OP_NUM_THREADS = 24,
  CREATE_TENSOR_WITH_DATA = 49,
  GET_TENSOR_MUTABLE_DATA = 51,
  CREATE_CPU_MEMORY_INFO = 69
};
enum { API_VERSION = 16, LOG_ERRORS_ONLY = 3 };

typedef void *Handle;
typedef struct ApiBase {
  void (*const *(*get_api)(uint32_t version))(void);
} ApiBase;
const ApiBase *OrtGetApiBase(void);

/* Each function returns a null status on success. */
#define CALL(position, types, ...)                                                                 \
  if (((Handle(*) types)api[position])(__VA_ARGS__))                                               \
  return NULL

const void *compute(void *const *data) {
  void (*const *api)(void) = OrtGetApiBase()->get_api(API_VERSION);
  Handle environment, options, session, memory, result;
  CALL(CREATE_ENV, (int, const char *, Handle *), LOG_ERRORS_ONLY, "", &environment);
  CALL(CREATE_SESSION_OPTIONS, (Handle *), &options);
  CALL(SET_INTRA_OP_NUM_THREADS, (Handle, int), options, 1);
  CALL(CREATE_SESSION, (Handle, const char *, Handle, Handle *), environment, MODEL_FILE, options,
       &session);
  CALL(CREATE_CPU_MEMORY_INFO, (int, int, Handle *), 0, 0, &memory);

  const char *names[INPUT_COUNT + OUTPUT_COUNT];
  Handle values[INPUT_COUNT + OUTPUT_COUNT] = {NULL};
  for (int index = 0; index < INPUT_COUNT + OUTPUT_COUNT; ++index) {
    const Tensor *tensor = &TENSORS[index];
    names[index] = tensor->name;
    if (index < INPUT_COUNT)
      CALL(CREATE_TENSOR_WITH_DATA,
           (Handle, void *, size_t, const int64_t *, size_t, int, Handle *), memory, data[index],
           tensor->size, tensor->shape, tensor->rank, tensor->onnx_type, &values[index]);
  }
  CALL(RUN, (Handle, Handle, const char **, Handle *, size_t, const char **, size_t, Handle *),
       session, NULL, names, values, INPUT_COUNT, names + INPUT_COUNT, OUTPUT_COUNT,
       values + INPUT_COUNT);
  CALL(GET_TENSOR_MUTABLE_DATA, (Handle, void **), values[INPUT_COUNT], &result);
  return result;
}
