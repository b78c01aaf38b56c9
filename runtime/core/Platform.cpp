// Platform.h for POSIX systems, with Linux's affinity masks and control groups.
#include "runtime/core/Platform.h"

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
#include <semaphore.h>
#include <unistd.h>

namespace tenon::runtime {
namespace {

template <typename Native, size_t Size>
Native *as(char (&handle)[Size]) {
  static_assert(sizeof(Native) <= Size && alignof(Native) <= 8);
  return reinterpret_cast<Native *>(handle);
}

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

Semaphore::Semaphore() { sem_init(as<sem_t>(handle), 0, 0); }
Semaphore::~Semaphore() { sem_destroy(as<sem_t>(handle)); }
void Semaphore::post() { sem_post(as<sem_t>(handle)); }

void Semaphore::wait() {
  while (sem_wait(as<sem_t>(handle)) != 0 && errno == EINTR) {
  }
}

void yieldCpu() { sched_yield(); }

int64_t monotonicNanoseconds() {
  timespec now = {};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return int64_t{now.tv_sec} * 1'000'000'000 + now.tv_nsec;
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

} // namespace tenon::runtime
