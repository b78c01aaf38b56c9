/* Reads a prompt, and writes the scores of the next token. Usage: MODEL THREADS FLASH TOKEN... */
#include "decoder.h"

#include <stdio.h>
#include <stdlib.h>

int main(int count, char **arguments) {
  enum { FIRST_TOKEN = 4 };
  int32_t tokens[CONTEXT];
  for (int index = FIRST_TOKEN; index < count; ++index)
    tokens[index - FIRST_TOKEN] = atoi(arguments[index]);
  Decoder *decoder = open_decoder(arguments[1], atoi(arguments[2]), atoi(arguments[3]));
  fwrite(read_tokens(decoder, tokens, count - FIRST_TOKEN), sizeof(float), VOCABULARY, stdout);
  fflush(stdout);
  close_decoder(decoder);
  return 0;
}
