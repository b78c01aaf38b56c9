// All that the runtime asks of an operating system. One of the three Platform*.cpp files provides
// it, and the other two are then empty. Calling a model needs none of this.
#ifndef TENON_RUNTIME_CORE_PLATFORM_H
#define TENON_RUNTIME_CORE_PLATFORM_H

#include <cstdint>
#include <span>

#if defined(_WIN32)
#define TENON_PLATFORM_WINDOWS
#elif defined(__unix__) || defined(__APPLE__)
#define TENON_PLATFORM_POSIX
#else
#define TENON_PLATFORM_NONE
#endif

namespace tenon::runtime {

int64_t processId();

//===--- Threads and time ---===//
// The child of a fork() has none of its parent's threads. There, the Threads and Semaphores that it
// has inherited never block, so that what is built of them can still be used and destroyed.

class Thread {
public:
  /// Returns false if the system refuses. The thread must not move until it is joined.
  bool start(void (*body)(void *), void *data);
  void join();
  bool isInherited() const { return process != processId(); }

private:
  int64_t process = 0;
  [[maybe_unused]] void (*entry)(void *) = nullptr;
  [[maybe_unused]] void *argument = nullptr;
  [[maybe_unused]] alignas(8) char handle[16] = {};
};

/// May be destroyed as soon as a wait returns, even if the post that ended the wait has not.
class Semaphore {
public:
  Semaphore();
  ~Semaphore();
  Semaphore(const Semaphore &) = delete;
  Semaphore &operator=(const Semaphore &) = delete;

  void post();
  /// Returns false if the time ran out. A negative time never does.
  bool wait(int64_t nanoseconds = -1);

private:
  [[maybe_unused]] alignas(8) char handle[120] = {};
  int32_t count = 0;
  [[maybe_unused]] int64_t process = processId();
};

/// Lets another thread have this CPU, if one is waiting for it.
void yieldCpu();

/// Always 0 without an operating system.
int64_t monotonicNanoseconds();

/// How many cores this process may keep busy; at least 1. The hardware threads of a core share its
/// multipliers and caches, which one thread of a kernel already fills.
int32_t usableCoreCount();

/// Linux only: the tightest CPU quota on the process's control groups, rounded up, or INT32_MAX
/// without one. `root` goes before /proc and /sys, and is "" except in tests.
int32_t cpuQuota(const char *root);
/// Linux only: the lowest of the CPUs that share a core with `cpu`.
int32_t firstCpuOfCore(const char *root, int32_t cpu);

//===--- Files. Paths are UTF-8. Failures are errno values, and 0 is success. ---===//

class MappedFile {
public:
  MappedFile() = default;
  MappedFile(const MappedFile &) = delete;
  MappedFile &operator=(const MappedFile &) = delete;
  ~MappedFile() { close(); }

  int open(const char *path);
  void close();
  std::span<const char> bytes() const { return mapping; }

private:
  std::span<char> mapping;
};

/// Fails with EEXIST if there is such a file.
int createFile(const char *path, int &descriptor);
/// Writes some of the bytes, which are at most 2^30, and says how many.
int writeFile(int descriptor, const void *data, int32_t size, int32_t &written);
/// Closes the file `temporary`, and once it is on the disk renames it to `path`, whose permissions
/// it takes over. On success, this may overwrite the text of `temporary`.
int publishFile(int descriptor, char *temporary, const char *path);
/// Closes the file unless `descriptor` is negative, and deletes it.
void discardFile(int descriptor, const char *path);

} // namespace tenon::runtime

#endif
