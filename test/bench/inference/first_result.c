/* Reads a model's inputs, runs it once on one thread, and writes its first output to standard
 * output. footprint.py writes problem.h, and links this with one engine's `compute`. */
#include "first_result.h"

#include <stdio.h>
#include <stdlib.h>

int main(void) {
  void *inputs[INPUT_COUNT];
  FILE *file = fopen(INPUT_FILE, "rb");
  for (int input = 0; input < INPUT_COUNT; ++input) {
    size_t size = TENSORS[input].size;
    inputs[input] = malloc(size);
    if (!file || fread(inputs[input], 1, size, file) != size)
      return 1;
  }
  const void *result = compute(inputs);
  if (!result)
    return 1;
  fwrite(result, 1, TENSORS[INPUT_COUNT].size, stdout);
  return fflush(stdout);
}
