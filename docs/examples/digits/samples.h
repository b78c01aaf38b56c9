/* Reads the samples that prepare.py writes, and scores guesses at them. */
#ifndef SAMPLES_H
#define SAMPLES_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { PIXELS = 64, CLASSES = 10, MAX_SAMPLES = 2000 };

typedef struct Samples {
  int64_t count;
  float images[MAX_SAMPLES][PIXELS];
  int64_t digits[MAX_SAMPLES];
} Samples;

static void read_samples(const char *path, Samples *samples) {
  FILE *file = fopen(path, "rb");
  uint8_t bytes[PIXELS + 1];
  while (file && samples->count < MAX_SAMPLES && fread(bytes, sizeof(bytes), 1, file)) {
    for (int pixel = 0; pixel < PIXELS; ++pixel)
      samples->images[samples->count][pixel] = bytes[pixel] / 16.0f;
    samples->digits[samples->count++] = bytes[PIXELS];
  }
  if (samples->count == 0) {
    fprintf(stderr, "%s has no samples; run prepare.py\n", path);
    exit(1);
  }
  fclose(file);
}

static void print_accuracy(const Samples *samples, const float *scores) {
  int right = 0;
  for (int sample = 0; sample < samples->count; ++sample, scores += CLASSES) {
    int best = 0;
    for (int digit = 1; digit < CLASSES; ++digit)
      if (scores[digit] > scores[best])
        best = digit;
    right += best == samples->digits[sample];
  }
  printf("held-out accuracy %.2f%%\n", 100.0 * right / (double)samples->count);
}

#endif
