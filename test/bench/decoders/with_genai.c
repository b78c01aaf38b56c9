/* decoder.h with ONNX Runtime GenAI. Its Python package has the library but no header. */
#include "decoder.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>

/* A function that gives a handle gives null on success, and otherwise an error. */
typedef void *Handle;
const char *OgaResultGetError(Handle result);
Handle OgaCreateConfig(const char *folder, Handle *config);
Handle OgaConfigOverlay(Handle config, const char *json);
Handle OgaCreateModelFromConfig(Handle config, Handle *model);
Handle OgaCreateGeneratorParams(Handle model, Handle *options);
Handle OgaGeneratorParamsSetSearchNumber(Handle options, const char *name, double value);
Handle OgaCreateGenerator(Handle model, Handle options, Handle *generator);
Handle OgaGenerator_AppendTokens(Handle generator, const int32_t *tokens, size_t count);
Handle OgaGenerator_GetLogits(Handle generator, Handle *tensor);
Handle OgaGenerator_RewindTo(Handle generator, size_t length);
Handle OgaTensorGetData(Handle tensor, void **data);
void OgaDestroyConfig(Handle), OgaDestroyModel(Handle), OgaDestroyGeneratorParams(Handle),
    OgaDestroyGenerator(Handle), OgaDestroyTensor(Handle);

struct Decoder {
  Handle config, model, options, generator, logits;
};

static void check(Handle result) {
  if (result)
    errx(1, "GenAI: %s", OgaResultGetError(result));
}

Decoder *open_decoder(const char *path, int threads, bool flash) {
  Decoder *decoder = calloc(1, sizeof(Decoder));
  char overlay[128];
  snprintf(overlay, sizeof overlay,
           "{\"model\": {\"decoder\": {\"session_options\": {\"intra_op_num_threads\": %d}}}}",
           threads);
  check(OgaCreateConfig(path, &decoder->config));
  check(OgaConfigOverlay(decoder->config, overlay));
  check(OgaCreateModelFromConfig(decoder->config, &decoder->model));
  check(OgaCreateGeneratorParams(decoder->model, &decoder->options));
  check(OgaGeneratorParamsSetSearchNumber(decoder->options, "max_length", CONTEXT));
  check(OgaCreateGenerator(decoder->model, decoder->options, &decoder->generator));
  return decoder;
}

void close_decoder(Decoder *decoder) {
  if (decoder->logits)
    OgaDestroyTensor(decoder->logits);
  OgaDestroyGenerator(decoder->generator);
  OgaDestroyGeneratorParams(decoder->options);
  OgaDestroyModel(decoder->model);
  OgaDestroyConfig(decoder->config);
  free(decoder);
}

const float *read_tokens(Decoder *decoder, int32_t *tokens, int count) {
  if (decoder->logits)
    OgaDestroyTensor(decoder->logits);
  check(OgaGenerator_AppendTokens(decoder->generator, tokens, count));
  check(OgaGenerator_GetLogits(decoder->generator, &decoder->logits));
  void *data;
  check(OgaTensorGetData(decoder->logits, &data));
  return data;
}

void rewind_decoder(Decoder *decoder, int length) {
  check(OgaGenerator_RewindTo(decoder->generator, length));
}
