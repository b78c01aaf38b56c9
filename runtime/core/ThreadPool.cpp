// The thread pool. The caller of a job announces it in one cache line, and each thread works out
// its own run of the parts: the same every time, so that it finds its data in its own cache.
// Whoever runs out takes parts from the far end of the others' runs, so nobody ever waits for a
// thread that has yet to start. No line is written by every thread, and no thread writes to all the
// others.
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

/// A job's number fills the high bits of a word, where it compares across a wrap.
constexpr int numberShift = 18;
constexpr uint64_t lowBits = (uint64_t{1} << numberShift) - 1;

bool isOlder(uint64_t word, uint64_t ticket) {
  return static_cast<int64_t>((word | lowBits) - (ticket | lowBits)) < 0;
}

/// The job cannot end before a piece that is claimed is done. So what a thread has read of it is
/// right if a claim then succeeds, and only then.
struct alignas(TENON_ALIGNMENT) Job {
  /// Its number, and below that how many threads have a run.
  std::atomic<uint64_t> ticket = 0;
  std::atomic<tenon_task> task = nullptr;
  std::atomic<void *> data = nullptr;
  /// The parts from `first` up to `parts` are its work.
  std::atomic<int32_t> first = 0, parts = 0;
};

int32_t countThreads(uint64_t ticket) { return static_cast<int32_t>(ticket & lowBits); }

/// What is left of a run, which is cut into pieces. Its word has the job's number, the first piece
/// that is unclaimed, the end of those, and how many are not done. An older number means that
/// nothing has been claimed.
namespace progress {
constexpr uint64_t maxPieces = 63, oneUndone = 1, oneEnd = 1 << 6, oneBegin = 1 << 12;

uint64_t begin(uint64_t word) { return word / oneBegin & maxPieces; }
uint64_t end(uint64_t word) { return word / oneEnd & maxPieces; }
uint64_t undone(uint64_t word) { return word & maxPieces; }
} // namespace progress

/// One thread's. Lane 0 belongs to whichever thread is calling.
struct alignas(TENON_ALIGNMENT) Lane {
  std::atomic<uint64_t> progress = 0;

  alignas(TENON_ALIGNMENT) Waiter waiter;
  Thread thread;
  tenon_thread_pool *pool = nullptr;
};

} // namespace

/// The lanes follow the struct in one allocation.
struct tenon_thread_pool {
  tenon_allocator allocator = {};
  Lane *lanes = nullptr;
  int32_t threadCount = 0;
  std::atomic<bool> stopping = false;
  alignas(TENON_ALIGNMENT) std::atomic<bool> busy = false;
  Job job;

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

    int32_t threads = std::min(threadCount, parts - first);
    uint64_t ticket = (job.ticket.load(std::memory_order_relaxed) | lowBits) + 1 + threads;
    job.task.store(task, std::memory_order_relaxed);
    job.data.store(data, std::memory_order_relaxed);
    job.first.store(first, std::memory_order_relaxed);
    job.parts.store(parts, std::memory_order_relaxed);
    job.ticket.store(ticket, std::memory_order_release);
    wakeChildren(0, threads);

    drain(ticket, 0, /*isOwner=*/true);
    for (int32_t victim = threads - 1; victim > 0; --victim)
      drain(ticket, victim, /*isOwner=*/false);
    int32_t finished = 0;
    lanes[0].waiter.waitUntil([&] {
      while (finished < threads &&
             progress::undone(lanes[finished].progress.load(std::memory_order_acquire)) == 0)
        ++finished;
      return finished == threads;
    });
    busy.store(false, std::memory_order_release);
  }

  /// Sleepers are woken along a tree, as each takes a system call.
  void wakeChildren(int32_t parent, int32_t threads) const {
    constexpr int32_t children = 3;
    std::atomic_thread_fence(std::memory_order_seq_cst);
    for (int32_t child = parent * children + 1; child <= (parent + 1) * children && child < threads;
         ++child)
      lanes[child].waiter.wake();
  }

  /// Runs pieces of a lane's run until none is unclaimed.
  void drain(uint64_t ticket, int32_t lane, bool isOwner) const {
    using namespace progress;
    tenon_task task = job.task.load(std::memory_order_relaxed);
    void *data = job.data.load(std::memory_order_relaxed);
    int32_t parts = job.parts.load(std::memory_order_relaxed);
    auto cut = [](uint64_t count, uint64_t share, uint64_t shares) {
      return static_cast<int32_t>(count == shares ? share : count * share / shares);
    };
    int32_t first = job.first.load(std::memory_order_relaxed), threads = countThreads(ticket);
    auto all = static_cast<uint32_t>(std::max<int32_t>(parts - first, 0));
    int32_t skipped = cut(all, lane, threads), length = cut(all, lane + 1, threads) - skipped;
    uint64_t pieces = std::min<uint64_t>(length, maxPieces);

    std::atomic<uint64_t> &state = lanes[lane].progress;
    for (uint64_t seen = state.load(std::memory_order_relaxed);;) {
      uint64_t word =
          isOlder(seen, ticket) ? (ticket & ~lowBits) + pieces * (oneEnd + oneUndone) : seen;
      if (isOlder(ticket, word) || begin(word) == end(word))
        return;
      if (!state.compare_exchange_weak(seen, isOwner ? word + oneBegin : word - oneEnd,
                                       std::memory_order_relaxed))
        continue;
      uint64_t piece = isOwner ? begin(word) : end(word) - 1;
      for (int32_t part = cut(length, piece, pieces), last = cut(length, piece + 1, pieces);
           part < last; ++part)
        task(data, first + skipped + part, parts);
      seen = state.fetch_sub(oneUndone, std::memory_order_release) - oneUndone;
    }
  }

  void work(Lane &own) const {
    auto self = static_cast<int32_t>(&own - lanes);
    for (uint64_t ticket = 0, served = 0;; served = ticket) {
      own.waiter.waitUntil([&] {
        ticket = job.ticket.load(std::memory_order_acquire);
        return (ticket != served && self < countThreads(ticket)) ||
               stopping.load(std::memory_order_relaxed);
      });
      if (stopping.load(std::memory_order_relaxed))
        return;
      int32_t threads = countThreads(ticket);
      wakeChildren(self, threads);
      // With one part each, searching the other lanes would only pull at their cache lines.
      int32_t visits = job.parts.load(std::memory_order_relaxed) > threadCount ? threads : 1;
      for (int32_t step = 0; step < visits; ++step)
        drain(ticket, (self + step) % threads, /*isOwner=*/step == 0);
      std::atomic_thread_fence(std::memory_order_seq_cst);
      lanes[0].waiter.wake();
    }
  }

  /// Stops the workers of the first `started` lanes, and frees the pool.
  void destroy(int32_t started) {
    stopping.store(true, std::memory_order_relaxed);
    std::atomic_thread_fence(std::memory_order_seq_cst);
    for (int32_t index = 1; index < started; ++index)
      lanes[index].waiter.wake();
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
  int32_t threads = thread_count ? thread_count : usableCoreCount();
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
