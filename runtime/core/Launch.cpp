// Decides how many shares to cut a kernel into.
#include "runtime/core/Launch.h"

#include <algorithm>

namespace tenon::runtime {

/// More shares than threads let a thread that is ahead help one that is behind. Each share repeats
/// the kernel's set-up, so that pays only while the shares stay this long.
constexpr int64_t minExtraShareCost = 250'000;
constexpr int64_t maxSharesPerThread = 8;

void launch(const tenon_executor &executor, tenon_kernel kernel, void *frame, int64_t cost) {
  // In a word, since a wider division is a large library function.
  auto cycles = static_cast<ptrdiff_t>(std::clamp<int64_t>(cost, 0, PTRDIFF_MAX));
  int64_t threads = std::min<ptrdiff_t>(executor.thread_count, cycles / TENON_MIN_THREAD_COST);
  if (threads <= 1) {
    kernel(frame, 0, 1);
    return;
  }
  // A power of two of shares keeps dividing the work evenly, as extents tend to be such powers.
  int64_t sharesPerThread = 1;
  while (sharesPerThread < maxSharesPerThread &&
         cost >= 2 * sharesPerThread * threads * minExtraShareCost)
    sharesPerThread *= 2;
  auto parts = static_cast<int32_t>(std::min<int64_t>(threads * sharesPerThread, INT32_MAX));
  executor.parallel_for(executor.self, kernel, frame, parts);
}

} // namespace tenon::runtime
