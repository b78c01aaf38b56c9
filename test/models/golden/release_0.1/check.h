/* How the frozen clients stop at the first thing that is not as it was. */
#ifndef CHECK_H
#define CHECK_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static inline void check(int holds, const char *file, int line, const char *condition) {
  if (holds)
    return;
  fprintf(stderr, "%s:%d: not true: %s\n", file, line, condition);
  exit(1);
}

#define CHECK(...) check(!!(__VA_ARGS__), __FILE__, __LINE__, #__VA_ARGS__)
#define CHECK_OK(...) CHECK((__VA_ARGS__) == TENON_OK)
#define CHECK_TEXT(text, expected) CHECK(strcmp(text, expected) == 0)

/* Sums may be reordered, so floats are compared with some slack. */
static inline int near(const void *actual, const float *expected, size_t size) {
  for (size_t index = 0; index < size / sizeof(float); ++index) {
    float error = ((const float *)actual)[index] - expected[index];
    if (!(error < 1e-3f && error > -1e-3f))
      return 0;
  }
  return 1;
}

#define CHECK_FLOATS(actual, ...)                                                                  \
  do {                                                                                             \
    const float expected[] = {__VA_ARGS__};                                                        \
    CHECK(near(actual, expected, sizeof(expected)));                                               \
  } while (0)

#endif
