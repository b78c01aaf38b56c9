/* decoder.h with llama.cpp, at its defaults: repacked weights and a cache of f16. */
#include "decoder.h"

#include <err.h>
#include <llama.h>
#include <stdio.h>
#include <stdlib.h>

struct Decoder {
  struct llama_model *model;
  struct llama_context *context;
};

static void log_errors(enum ggml_log_level level, const char *text, void *unused) {
  if (level == GGML_LOG_LEVEL_ERROR)
    fputs(text, stderr);
}

Decoder *open_decoder(const char *path, int threads, bool flash) {
  llama_log_set(log_errors, NULL);
  llama_backend_init();
  struct llama_context_params options = llama_context_default_params();
  options.n_ctx = CONTEXT;
  options.n_threads = options.n_threads_batch = threads;
  options.flash_attn_type = flash ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_DISABLED;
  Decoder *decoder = malloc(sizeof(Decoder));
  if (!(decoder->model = llama_model_load_from_file(path, llama_model_default_params())) ||
      !(decoder->context = llama_init_from_model(decoder->model, options)))
    errx(1, "llama.cpp cannot load %s", path);
  return decoder;
}

void close_decoder(Decoder *decoder) {
  llama_free(decoder->context);
  llama_model_free(decoder->model);
  free(decoder);
}

const float *read_tokens(Decoder *decoder, int32_t *tokens, int count) {
  if (llama_decode(decoder->context, llama_batch_get_one(tokens, count)))
    errx(1, "llama.cpp cannot decode");
  return llama_get_logits_ith(decoder->context, -1);
}

void rewind_decoder(Decoder *decoder, int length) {
  if (!llama_memory_seq_rm(llama_get_memory(decoder->context), 0, length, -1))
    errx(1, "llama.cpp cannot rewind");
}
