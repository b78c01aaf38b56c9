// The thread pool. The caller of a job deals each thread a contiguous run of its parts, the same
// run every time, so that a thread finds its data in its own cache. Whoever runs out takes parts
// from the far end of the others' runs, so nobody ever waits for a thread that has yet to start.
#include "runtime/core/Allocator.h"
#include "runtime/core/Platform.h"

#include <algorithm>
#include <atomic>
#include <new>

using namespace tenon::runtime;

namespace {

/// Long enough to bridge the serial stretches between a network's kernels; waking takes far longer
/// than a short kernel does.
constexpr int64_t spinNanoseconds = 1'000'000;

void relaxCpu() {
#if defined(__x86_64__) || defined(__i386__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("isb"); // `yield` does nothing on most cores.
#endif
}

/// Lets one thread wait for a condition that others bring about, spinning first.
class Waiter {
public:
  void waitUntil(auto isReady) {
    while (!spinUntil(isReady)) {
      asleep.store(true, std::memory_order_relaxed);
      std::atomic_thread_fence(std::memory_order_seq_cst);
      // Whoever clears the flag decides: if it was wake(), there is a post to consume.
      if (!isReady() || !asleep.exchange(false))
        semaphore.wait();
    }
  }

  /// Call this after making the condition true and then passing a sequentially consistent fence.
  void wake() {
    if (asleep.load(std::memory_order_relaxed) && asleep.exchange(false))
      semaphore.post();
  }

private:
  static bool spinUntil(auto isReady) {
    constexpr int spinsBetweenYields = 1024;
    for (int64_t deadline = 0;;) {
      for (int spin = 0; spin < spinsBetweenYields; ++spin) {
        if (isReady())
          return true;
        relaxCpu();
      }
      int64_t now = monotonicNanoseconds();
      if (deadline == 0)
        deadline = now + spinNanoseconds;
      else if (now >= deadline)
        return false;
      yieldCpu(); // The thread that we wait for may need this very CPU.
    }
  }

  std::atomic<bool> asleep = false;
  Semaphore semaphore;
};

/// The parts from `begin` up to but excluding `end`.
struct alignas(8) Run {
  int32_t begin = 0;
  int32_t end = 0;
};

/// One thread's mailbox. Lane 0 belongs to whichever thread is calling.
struct alignas(TENON_ALIGNMENT) Lane {
  // These share a cache line, so a worker gets a whole job for one miss. The job cannot end before
  // a claimed part is done, which makes its fields safe to read after a claim, and only then.
  std::atomic<Run> unclaimed;
  tenon_task task = nullptr;
  void *data = nullptr;
  int32_t parts = 0;

  alignas(TENON_ALIGNMENT) Waiter waiter;
  Thread thread;
  tenon_thread_pool *pool = nullptr;

  bool hasWork() const {
    Run run = unclaimed.load(std::memory_order_relaxed);
    return run.begin < run.end;
  }

  /// Runs parts until none is left, and returns how many this thread ran.
  int32_t drain(bool isOwner) {
    int32_t done = 0;
    Run run = unclaimed.load(std::memory_order_relaxed);
    while (run.begin < run.end) {
      Run rest = isOwner ? Run{run.begin + 1, run.end} : Run{run.begin, run.end - 1};
      if (!unclaimed.compare_exchange_weak(run, rest, std::memory_order_acquire,
                                           std::memory_order_relaxed))
        continue;
      task(data, isOwner ? run.begin : rest.end, parts);
      ++done;
      run = rest;
    }
    return done;
  }
};

} // namespace

/// The lanes follow the struct in one allocation.
struct tenon_thread_pool {
  tenon_allocator allocator = {};
  Lane *lanes = nullptr;
  int32_t threadCount = 0;
  std::atomic<bool> stopping = false;
  alignas(TENON_ALIGNMENT) std::atomic<bool> busy = false;
  alignas(TENON_ALIGNMENT) std::atomic<int32_t> unfinished = 0;

  void parallelFor(tenon_task task, void *data, int32_t parts) {
    // The workers serve one job at a time. Until they are free, this thread gets on by itself.
    int32_t first = 0;
    for (; first < parts; ++first) {
      if (parts - first > 1 && !busy.exchange(true, std::memory_order_acquire))
        break;
      task(data, first, parts);
    }
    if (first >= parts)
      return;

    int32_t threads = deal(task, data, first, parts);
    int32_t done = lanes[0].drain(/*isOwner=*/true);
    for (int32_t victim = threads - 1; victim > 0; --victim) {
      if (unfinished.load(std::memory_order_relaxed) == done)
        break;
      done += lanes[victim].drain(/*isOwner=*/false);
    }
    if (unfinished.fetch_sub(done, std::memory_order_acquire) != done)
      lanes[0].waiter.waitUntil([&] { return unfinished.load(std::memory_order_acquire) == 0; });
    busy.store(false, std::memory_order_release);
  }

  /// Hands out the parts from `first` on, and returns how many lanes got some.
  int32_t deal(tenon_task task, void *data, int32_t first, int32_t parts) {
    int32_t count = parts - first, threads = std::min(threadCount, count);
    unfinished.store(count, std::memory_order_relaxed);
    auto boundary = [&](int64_t lane) {
      return first + static_cast<int32_t>(lane * count / threads);
    };
    for (int32_t index = threads - 1; index >= 0; --index) {
      Lane &lane = lanes[index];
      lane.task = task;
      lane.data = data;
      lane.parts = parts;
      lane.unclaimed.store({boundary(index), boundary(index + 1)}, std::memory_order_release);
    }
    wakeWorkers(threads);
    return threads;
  }

  void wakeWorkers(int32_t threads) const {
    std::atomic_thread_fence(std::memory_order_seq_cst);
    for (int32_t index = 1; index < threads; ++index)
      lanes[index].waiter.wake();
  }

  /// Counts a worker's parts as done, and returns whether the job has others.
  bool report(int32_t done) {
    if (done == 0 || unfinished.fetch_sub(done, std::memory_order_release) != done)
      return true;
    std::atomic_thread_fence(std::memory_order_seq_cst);
    lanes[0].waiter.wake();
    return false;
  }

  void work(Lane &own) {
    int64_t self = &own - lanes;
    while (!stopping.load(std::memory_order_relaxed)) {
      own.waiter.waitUntil(
          [&] { return own.hasWork() || stopping.load(std::memory_order_relaxed); });
      int32_t done = own.drain(/*isOwner=*/true);
      // With one part each, searching the other lanes would only pull at their cache lines.
      bool steals = done > 0 && own.parts > threadCount;
      for (int32_t step = 1; report(done) && steals && step < threadCount; ++step)
        done = lanes[(self + step) % threadCount].drain(/*isOwner=*/false);
    }
  }

  /// Stops the workers of the first `started` lanes, and frees the pool.
  void destroy(int32_t started) {
    stopping.store(true, std::memory_order_relaxed);
    wakeWorkers(started);
    for (int32_t index = 1; index < started; ++index)
      lanes[index].thread.join();
    for (int32_t index = 0; index < threadCount; ++index)
      lanes[index].~Lane();
    tenon_allocator owner = allocator;
    release(&owner, this);
  }
};

tenon_status tenon_thread_pool_create(int32_t thread_count, const tenon_allocator *allocator,
                                      tenon_thread_pool **pool) {
  if (!pool)
    return TENON_INVALID_ARGUMENT;
  *pool = nullptr;
  constexpr int32_t maxThreads = 4096;
  if (thread_count < 0 || thread_count > maxThreads)
    return TENON_INVALID_ARGUMENT;
  int32_t threads = thread_count ? thread_count : usableCpuCount();
  void *block =
      allocate(allocator, int64_t{sizeof(tenon_thread_pool)} + threads * int64_t{sizeof(Lane)});
  if (!block)
    return TENON_OUT_OF_MEMORY;

  auto *created = new (block) tenon_thread_pool;
  if (allocator)
    created->allocator = *allocator;
  created->threadCount = threads;
  created->lanes = reinterpret_cast<Lane *>(created + 1);
  for (int32_t index = 0; index < threads; ++index)
    (new (created->lanes + index) Lane)->pool = created;

  auto body = [](void *data) {
    auto *lane = static_cast<Lane *>(data);
    lane->pool->work(*lane);
  };
  for (int32_t index = 1; index < threads; ++index) {
    if (!created->lanes[index].thread.start(body, &created->lanes[index])) {
      created->destroy(index);
      return TENON_SYSTEM_ERROR;
    }
  }
  *pool = created;
  return TENON_OK;
}

void tenon_thread_pool_destroy(tenon_thread_pool *pool) {
  if (pool)
    pool->destroy(pool->threadCount);
}

tenon_executor tenon_thread_pool_executor(tenon_thread_pool *pool) {
  if (!pool)
    return {};
  return {pool, pool->threadCount, [](void *self, tenon_task task, void *data, int32_t parts) {
            static_cast<tenon_thread_pool *>(self)->parallelFor(task, data, parts);
          }};
}
