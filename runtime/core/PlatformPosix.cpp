// Platform.h for POSIX systems, with Linux's affinity masks and control groups.
#include "runtime/core/Platform.h"

#ifdef TENON_PLATFORM_POSIX

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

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

/// Reads the start of `folder`/`name` as a string, which is empty if the file cannot be read.
template <size_t Size>
void readFile(const char *folder, const char *name, char (&text)[Size]) {
  text[0] = '\0';
  char path[1024];
  if (static_cast<size_t>(snprintf(path, sizeof(path), "%s/%s", folder, name)) >= sizeof(path))
    return;
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0)
    return;
  text[std::max<ssize_t>(read(file, text, Size - 1), 0)] = '\0';
  close(file);
}

/// Version 2 has "QUOTA PERIOD" in one file, and version 1 a file for each. No limit is "max" or
/// -1.
int64_t quotaOfGroup(const char *folder) {
  char text[64];
  char *periodText = text;
  readFile(folder, "cpu.max", text);
  bool isVersion1 = !text[0];
  if (isVersion1)
    readFile(folder, "cpu.cfs_quota_us", text);
  int64_t quota = strtoll(text, isVersion1 ? nullptr : &periodText, 10);
  if (isVersion1)
    readFile(folder, "cpu.cfs_period_us", text);
  int64_t period = strtoll(periodText, nullptr, 10);
  return quota > 0 && period > 0 ? (quota - 1) / period + 1 : INT32_MAX;
}

/// A group is also bound by its ancestors. In a container, only the top of the path may exist.
int64_t quotaOfAncestry(const char *root, const char *mount, const char *group) {
  char folder[1024];
  if (static_cast<size_t>(snprintf(folder, sizeof(folder), "%s%s%s", root, mount, group)) >=
      sizeof(folder))
    return INT32_MAX;
  char *below = folder + strlen(root) + strlen(mount);
  int64_t quota = quotaOfGroup(folder);
  while (char *slash = strrchr(below, '/')) {
    *slash = '\0';
    quota = std::min(quota, quotaOfGroup(folder));
  }
  return quota;
}

bool listsCpu(char *controllers) {
  while (const char *controller = strsep(&controllers, ","))
    if (strcmp(controller, "cpu") == 0)
      return true;
  return false;
}

} // namespace

bool Thread::start(void (*body)(void *), void *data) {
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

void Thread::join() { pthread_join(*as<pthread_t>(handle), nullptr); }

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

Semaphore::~Semaphore() {
  pthread_cond_destroy(&as<Monitor>(handle)->posted);
  pthread_mutex_destroy(&as<Monitor>(handle)->mutex);
}

void Semaphore::post() {
  Monitor &monitor = *as<Monitor>(handle);
  pthread_mutex_lock(&monitor.mutex);
  ++count;
  pthread_cond_signal(&monitor.posted);
  pthread_mutex_unlock(&monitor.mutex);
}

bool Semaphore::wait(int64_t nanoseconds) {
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

// Each line of /proc/self/cgroup is "ID:CONTROLLERS:GROUP". Version 2 lists no controllers.
int32_t cpuQuota(const char *root) {
  char text[4096];
  readFile(root, "proc/self/cgroup", text);
  int64_t quota = INT32_MAX;
  char *rest = text;
  while (char *line = strsep(&rest, "\n")) {
    strsep(&line, ":");
    char *controllers = strsep(&line, ":");
    if (!line)
      continue;
    if (!controllers[0])
      quota = std::min(quota, quotaOfAncestry(root, "/sys/fs/cgroup", line));
    else if (listsCpu(controllers))
      quota = std::min(quota, quotaOfAncestry(root, "/sys/fs/cgroup/cpu", line));
  }
  return static_cast<int32_t>(quota);
}

int32_t usableCpuCount() {
  auto count = static_cast<int32_t>(sysconf(_SC_NPROCESSORS_ONLN));
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0)
    count = CPU_COUNT(&allowed);
  count = std::min(count, cpuQuota(""));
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
  int error = fsync(descriptor) != 0 || rename(temporary, path) != 0 ? errno : 0;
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
