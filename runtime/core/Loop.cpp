// A thread that takes a whole iteration meets no barrier in it, and its temporaries stay in its own
// cache.
#include "runtime/core/Loop.h"

#include "runtime/core/Context.h"
#include "runtime/core/Platform.h"

#include <algorithm>
#include <atomic>

namespace tenon::runtime {
namespace {

tenon_status takeTurns(tenon_invocation &invocation, const tenon_loop &loop, int64_t first) {
  for (int64_t iteration = first; iteration < loop.count; ++iteration)
    if (tenon_status status = loop.body(&invocation, loop.symbols, iteration, nullptr))
      return status;
  return TENON_OK;
}

// Bare metal may have neither atomics nor a second core.
#ifndef TENON_PLATFORM_NONE

/// The iterations below `count`, which threads take a `run` at a time.
struct Deal {
  const tenon_invocation &caller;
  const tenon_loop &loop;
  char *scratch;
  int64_t count, run;
  alignas(TENON_ALIGNMENT) std::atomic<int64_t> taken = 0;
  std::atomic<bool> hasFailed = false;

  /// The last go first, since under a causal mask they are the longest.
  void work(int32_t thread) {
    tenon_fault fault = {};
    tenon_invocation alone = caller;
    alone.fault = &fault;
    alone.launch = [](tenon_invocation *, tenon_kernel kernel, void *frame, int64_t) {
      kernel(frame, 0, 1);
    };
    alone.repeat = [](tenon_invocation *invocation, const tenon_loop *inner) {
      return takeTurns(*invocation, *inner, 0);
    };
    char *own = scratch + thread * loop.scratch_size;
    for (int64_t end = 0; (end = count - taken.fetch_add(run, std::memory_order_relaxed)) > 0;)
      for (int64_t iteration = std::max<int64_t>(end - run, 0); iteration < end; ++iteration)
        if (loop.body(&alone, loop.symbols, iteration, own))
          return hasFailed.store(true, std::memory_order_relaxed);
  }
};

/// Gives how many iterations it has done. After a fault that is none, so that taking turns finds
/// the same one for any number of threads.
int64_t dealOut(tenon_context &context, const tenon_invocation &invocation,
                const tenon_loop &loop) {
  const tenon_executor &executor = context.executor;
  int64_t work = 0;
  if (__builtin_mul_overflow(loop.count, loop.cost, &work))
    work = INT64_MAX;
  int64_t threads = std::min<int64_t>(executor.thread_count, work / TENON_MIN_THREAD_COST);
  // A profile hears of each launch in turn.
  if (threads <= 1 || invocation.recorder)
    return 0;
  int64_t count = tenon_count_whole_iterations(&loop, static_cast<int32_t>(threads));
  auto parts = static_cast<int32_t>(std::min(threads, count));
  // With no temporaries, the body still needs an address to tell that it is not alone.
  char *scratch = loop.scratch_size ? context.reserveScratch(parts, loop.scratch_size)
                                    : reinterpret_cast<char *>(&context);
  if (parts <= 1 || !scratch)
    return 0;
  constexpr int64_t runsPerThread = 16;
  Deal deal{invocation, loop, scratch, count, std::max(count / parts / runsPerThread, int64_t{1})};
  executor.parallel_for(
      executor.self,
      [](void *data, int32_t part, int32_t) { static_cast<Deal *>(data)->work(part); }, &deal,
      parts);
  return deal.hasFailed.load(std::memory_order_relaxed) ? 0 : count;
}

#else
int64_t dealOut(tenon_context &, const tenon_invocation &, const tenon_loop &) { return 0; }
#endif

} // namespace

tenon_status runLoop(tenon_context &context, tenon_invocation &invocation, const tenon_loop &loop) {
  return takeTurns(invocation, loop, loop.count > 1 ? dealOut(context, invocation, loop) : 0);
}

} // namespace tenon::runtime
