/* Reads memory as fast as one thread can. */
#include <stddef.h>
#include <stdint.h>

#if defined(__AVX512F__)
enum { WIDTH = 64 };
#elif defined(__AVX2__)
enum { WIDTH = 32 };
#else
enum { WIDTH = 16 };
#endif

typedef uint64_t Vector __attribute__((vector_size(WIDTH)));
enum { STEP = 128 / WIDTH };

static volatile Vector sink;

/* Goes through `streams` equal parts side by side, which keeps more loads in flight on some CPUs.
 */
void read_memory(const Vector *data, size_t bytes, size_t streams) {
  size_t length = bytes / WIDTH / streams / STEP * STEP;
  Vector sums[STEP] = {0};
  for (size_t index = 0; index < length; index += STEP)
    for (size_t stream = 0; stream < streams; ++stream)
      for (size_t part = 0; part < STEP; ++part)
        sums[part] ^= data[stream * length + index + part];
  for (size_t part = 0; part < STEP; ++part)
    sink = sums[part];
}
