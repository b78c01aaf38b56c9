// All that the runtime asks of an operating system. Only the thread pool uses it.
#ifndef TENON_RUNTIME_CORE_PLATFORM_H
#define TENON_RUNTIME_CORE_PLATFORM_H

#include <cstdint>

namespace tenon::runtime {

class Thread {
public:
  /// Returns false if the system refuses. The thread must not move until it is joined.
  bool start(void (*body)(void *), void *data);
  void join();

private:
  void (*entry)(void *) = nullptr;
  void *argument = nullptr;
  alignas(8) char handle[16] = {};
};

class Semaphore {
public:
  Semaphore();
  ~Semaphore();
  Semaphore(const Semaphore &) = delete;
  Semaphore &operator=(const Semaphore &) = delete;

  /// Never blocks.
  void post();
  void wait();

private:
  alignas(8) char handle[32] = {};
};

/// Lets another thread have this CPU, if one is waiting for it.
void yieldCpu();

int64_t monotonicNanoseconds();

/// How many CPUs this process may keep busy; at least 1.
int32_t usableCpuCount();

/// The tightest CPU quota on the process's control groups, rounded up, or INT32_MAX without one.
/// `root` goes before /proc and /sys, and is "" except in tests.
int32_t cpuQuota(const char *root);

} // namespace tenon::runtime

#endif
