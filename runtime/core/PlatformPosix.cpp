// Platform.h for POSIX systems.

// Without this, a 32-bit program cannot look at a file whose inode number has 64 bits.
#if __SIZEOF_POINTER__ == 4 && !defined(_FILE_OFFSET_BITS)
#define _FILE_OFFSET_BITS 64
#endif

#include "runtime/core/Platform.h"

#ifdef TENON_PLATFORM_POSIX

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <ctime>
#include <iterator>

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __APPLE__
#include <sys/sysctl.h>
#endif

namespace tenon::runtime {
namespace {

template <typename Native, size_t Size>
Native *as(char (&handle)[Size]) {
  static_assert(sizeof(Native) <= Size && alignof(Native) <= 8);
  return reinterpret_cast<Native *>(handle);
}

constexpr int64_t second = 1'000'000'000;

/// What a semaphore is made of: macOS has no unnamed ones, and POSIX's wait by the wall clock.
struct Monitor {
  pthread_mutex_t mutex;
  pthread_cond_t posted;

  void waitFor(int64_t nanoseconds) {
#ifdef __APPLE__
    constexpr auto wait = pthread_cond_timedwait_relative_np;
#else
    constexpr auto wait = pthread_cond_timedwait;
    nanoseconds += monotonicNanoseconds();
#endif
    timespec limit = {};
    limit.tv_sec = static_cast<time_t>(nanoseconds / second);
    limit.tv_nsec = static_cast<long>(nanoseconds % second);
    wait(&posted, &mutex, &limit);
  }
};

/// Renaming would put a file in the place of a device or a pipe, or make a private file public.
int inheritMode(int descriptor, const char *path) {
  struct stat earlier = {};
  if (stat(path, &earlier) != 0)
    return 0;
  if (!S_ISREG(earlier.st_mode))
    return S_ISDIR(earlier.st_mode) ? EISDIR : ENOTSUP;
  fchmod(descriptor, earlier.st_mode & 0777); // Not every file system has permissions.
  return 0;
}

} // namespace

bool Thread::start(void (*body)(void *), void *data) {
  process = processId();
  entry = body;
  argument = data;
  auto trampoline = [](void *self) -> void * {
    auto *thread = static_cast<Thread *>(self);
    thread->entry(thread->argument);
    return nullptr;
  };
  // The host's signals belong on the host's threads. Faults stay unblocked for its crash handler.
  sigset_t blocked, previous;
  sigfillset(&blocked);
  for (int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGPROF})
    sigdelset(&blocked, fault);
  pthread_sigmask(SIG_BLOCK, &blocked, &previous);
  int error = pthread_create(as<pthread_t>(handle), nullptr, trampoline, this);
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  return error == 0;
}

void Thread::join() {
  if (!isInherited())
    pthread_join(*as<pthread_t>(handle), nullptr);
}

Semaphore::Semaphore() {
  Monitor &monitor = *as<Monitor>(handle);
  pthread_mutex_init(&monitor.mutex, nullptr);
  pthread_condattr_t attributes;
  pthread_condattr_init(&attributes);
#ifndef __APPLE__
  pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
#endif
  pthread_cond_init(&monitor.posted, &attributes);
  pthread_condattr_destroy(&attributes);
}

// An inherited monitor may be locked by a thread that is gone, or count it as waiting.
Semaphore::~Semaphore() {
  if (process != processId())
    return;
  pthread_cond_destroy(&as<Monitor>(handle)->posted);
  pthread_mutex_destroy(&as<Monitor>(handle)->mutex);
}

void Semaphore::post() {
  if (process != processId())
    return;
  Monitor &monitor = *as<Monitor>(handle);
  pthread_mutex_lock(&monitor.mutex);
  ++count;
  pthread_cond_signal(&monitor.posted);
  pthread_mutex_unlock(&monitor.mutex);
}

bool Semaphore::wait(int64_t nanoseconds) {
  if (process != processId())
    return count > 0;
  Monitor &monitor = *as<Monitor>(handle);
  int64_t start = nanoseconds > 0 ? monotonicNanoseconds() : 0;
  pthread_mutex_lock(&monitor.mutex);
  for (int64_t elapsed = 0; count == 0 && (nanoseconds < 0 || elapsed < nanoseconds);) {
    if (nanoseconds < 0) {
      pthread_cond_wait(&monitor.posted, &monitor.mutex);
      continue;
    }
    // A second at a time, so that no deadline overflows.
    monitor.waitFor(std::min(nanoseconds - elapsed, second));
    elapsed = monotonicNanoseconds() - start;
  }
  bool isPosted = count > 0;
  count -= isPosted;
  pthread_mutex_unlock(&monitor.mutex);
  return isPosted;
}

void yieldCpu() { sched_yield(); }

int64_t monotonicNanoseconds() {
  timespec now = {};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return int64_t{now.tv_sec} * second + now.tv_nsec;
}

int32_t usableCoreCount() {
  auto count = static_cast<int32_t>(sysconf(_SC_NPROCESSORS_ONLN));
#ifdef __linux__
  cpu_set_t allowed[8]; // One has 1,024 CPUs, and Linux refuses fewer than the machine could have.
  if (sched_getaffinity(0, sizeof(allowed), allowed) == 0) {
    cpu_set_t cores[std::size(allowed)] = {};
    for (int32_t cpu = 0; cpu < int32_t{sizeof(allowed) * 8}; ++cpu)
      if (CPU_ISSET_S(cpu, sizeof(allowed), allowed))
        CPU_SET_S(firstCpuOfCore("", cpu), sizeof(cores), cores);
    count = CPU_COUNT_S(sizeof(cores), cores);
  }
  count = std::min(count, cpuQuota(""));
#elif defined(__APPLE__)
  size_t size = sizeof(count);
  sysctlbyname("hw.physicalcpu", &count, &size, nullptr, 0);
#endif
  return std::max(count, 1);
}

int MappedFile::open(const char *path) {
  int descriptor = ::open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0)
    return errno;
  struct stat status = {};
  int error = 0;
  if (fstat(descriptor, &status) != 0) {
    error = errno;
  } else if (S_ISDIR(status.st_mode)) {
    error = EISDIR;
  } else if (static_cast<uint64_t>(status.st_size) > PTRDIFF_MAX) {
    error = EFBIG;
  } else if (auto size = static_cast<size_t>(status.st_size)) {
    void *data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (data == MAP_FAILED)
      error = errno;
    else
      mapping = {static_cast<char *>(data), size};
  }
  ::close(descriptor);
  return error;
}

void MappedFile::close() {
  if (!mapping.empty())
    munmap(mapping.data(), mapping.size());
  mapping = {};
}

int createFile(const char *path, int &descriptor) {
  descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  return descriptor < 0 ? errno : 0;
}

int writeFile(int descriptor, const void *data, int32_t size, int32_t &written) {
  ssize_t result = write(descriptor, data, size);
  written = static_cast<int32_t>(std::max<ssize_t>(result, 0));
  return result < 0 && errno != EINTR ? errno : 0;
}

int publishFile(int descriptor, char *temporary, const char *path) {
  int error = inheritMode(descriptor, path);
  if (!error && (fsync(descriptor) != 0 || rename(temporary, path) != 0))
    error = errno;
  close(descriptor);
  if (error)
    return error;

  // The new name is durable once its folder is. Not every file system can do this.
  char *slash = strrchr(temporary, '/');
  if (slash)
    slash[1] = '\0';
  if (int folder = open(slash ? temporary : ".", O_RDONLY | O_CLOEXEC); folder >= 0) {
    fsync(folder);
    close(folder);
  }
  return 0;
}

void discardFile(int descriptor, const char *path) {
  if (descriptor >= 0)
    close(descriptor);
  unlink(path);
}

int64_t processId() { return getpid(); }

} // namespace tenon::runtime

#endif
