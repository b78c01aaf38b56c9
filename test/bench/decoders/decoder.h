/* A language model and its KV cache, as each with_*.c gives it. A failure ends the process. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* CONTEXT, the most tokens in a cache, and VOCABULARY are defined when these files are built. */
typedef struct Decoder Decoder;

/* `flash` is llama.cpp's choice of attention, which the others do not have. */
Decoder *open_decoder(const char *path, int threads, bool flash);
void close_decoder(Decoder *decoder);

/* Gives the scores of the token that follows, to read until the next call. */
const float *read_tokens(Decoder *decoder, int32_t *tokens, int count);

/* Forgets all but the first `length` tokens. */
void rewind_decoder(Decoder *decoder, int length);
