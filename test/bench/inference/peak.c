/* Multiply-adds on registers alone, in enough independent chains to fill every unit. */
#include <stdint.h>

#if defined(__AVX512F__)
enum { LANES = 16, CHAINS = 24 };
#elif defined(__AVX__)
enum { LANES = 8, CHAINS = 12 };
#elif defined(__aarch64__)
enum { LANES = 4, CHAINS = 24 };
#else
enum { LANES = 4, CHAINS = 12 };
#endif

typedef float Vector __attribute__((vector_size(LANES * sizeof(float))));

static volatile Vector unknown;

/* Returns the number of operations. */
int64_t multiply_and_add(int64_t rounds) {
  Vector sums[CHAINS], factor = unknown, term = unknown;
  for (int chain = 0; chain < CHAINS; ++chain)
    sums[chain] = unknown;
  for (int64_t round = 0; round < rounds; ++round)
#pragma GCC unroll 24
    for (int chain = 0; chain < CHAINS; ++chain)
      sums[chain] = sums[chain] * factor + term;
  for (int chain = 0; chain < CHAINS; ++chain)
    unknown = sums[chain];
  return 2 * LANES * CHAINS * rounds;
}
