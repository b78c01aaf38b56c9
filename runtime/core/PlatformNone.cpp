// Platform.h for bare metal and WebAssembly, where there is one thread, no clock and no files.
#include "runtime/core/Platform.h"

#ifdef TENON_PLATFORM_NONE

#include <cerrno>

namespace tenon::runtime {

bool Thread::start(void (*)(void *), void *) { return false; }
void Thread::join() {}

Semaphore::Semaphore() = default;
Semaphore::~Semaphore() = default;
void Semaphore::post() { ++count; }

// No other thread could post in the meantime.
bool Semaphore::wait(int64_t) {
  bool isPosted = count > 0;
  count -= isPosted;
  return isPosted;
}

void yieldCpu() {}
int64_t monotonicNanoseconds() { return 0; }
int32_t usableCoreCount() { return 1; }

int MappedFile::open(const char *) { return ENOSYS; }
void MappedFile::close() {}
int createFile(const char *, int &) { return ENOSYS; }
int writeFile(int, const void *, int32_t, int32_t &) { return ENOSYS; }
int publishFile(int, char *, const char *) { return ENOSYS; }
void discardFile(int, const char *) {}
int64_t processId() { return 0; }

} // namespace tenon::runtime

#endif
