/* decoder.h with a model that Tenon compiled. */
#include "decoder.h"
#include "model.h"

#include <err.h>
#include <stdlib.h>

struct Decoder {
  tenon_thread_pool *pool;
  tenon_context *context;
  int64_t length, tokens[CONTEXT], mask[CONTEXT];
  _Alignas(TENON_ALIGNMENT) float logits[VOCABULARY];
};

static void check(tenon_status status) {
  if (status != TENON_OK)
    errx(1, "Tenon: %s", tenon_status_message(status));
}

Decoder *open_decoder(const char *path, int threads, bool flash) {
  Decoder *decoder = aligned_alloc(TENON_ALIGNMENT, sizeof(Decoder));
  decoder->length = 0;
  for (int index = 0; index < CONTEXT; ++index)
    decoder->mask[index] = 1;
  check(tenon_thread_pool_create(threads, NULL, &decoder->pool));
  tenon_context_options options = TENON_CONTEXT_OPTIONS_INIT;
  options.executor = tenon_thread_pool_executor(decoder->pool);
  check(tenon_context_create(&model_module, &options, &decoder->context));
  return decoder;
}

void close_decoder(Decoder *decoder) {
  tenon_context_destroy(decoder->context);
  tenon_thread_pool_destroy(decoder->pool);
  free(decoder);
}

const float *read_tokens(Decoder *decoder, int32_t *tokens, int count) {
  for (int index = 0; index < count; ++index)
    decoder->tokens[index] = tokens[index];
  decoder->length += count;
  check(model_run(decoder->context, count, decoder->length, decoder->tokens, decoder->mask,
                  decoder->logits));
  return decoder->logits;
}

void rewind_decoder(Decoder *decoder, int length) {
  for (int32_t index = 0; index < tenon_module_state_count(&model_module); ++index) {
    tenon_tensor cache;
    check(tenon_context_get_state(decoder->context, index, &cache));
    cache.shape[2] = length;
    check(tenon_context_set_state(decoder->context, index, &cache));
  }
  decoder->length = length;
}
