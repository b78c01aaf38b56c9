// Platform.h for Windows 7 and later.
#include "runtime/core/Platform.h"

#ifdef TENON_PLATFORM_WINDOWS

#include <algorithm>
#include <bit>
#include <cerrno>

#define WIN32_LEAN_AND_MEAN
#ifndef NOMINMAX
#define NOMINMAX
#endif
#include <windows.h>

#include <fcntl.h>
#include <io.h>
#include <process.h>
#include <sys/stat.h>

namespace tenon::runtime {
namespace {

/// Zeros are the initial state of both.
struct Monitor {
  SRWLOCK lock;
  CONDITION_VARIABLE posted;
};

class WidePath {
public:
  explicit WidePath(const char *path) {
    // No file has the empty name, so a path that cannot be converted is not found.
    if (!MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, text, capacity))
      text[0] = L'\0';
  }
  const wchar_t *get() const { return text; }

private:
  static constexpr int capacity = 4096;
  wchar_t text[capacity];
};

int lastError() {
  switch (GetLastError()) {
  case ERROR_FILE_NOT_FOUND:
  case ERROR_PATH_NOT_FOUND:
    return ENOENT;
  case ERROR_ACCESS_DENIED:
  case ERROR_SHARING_VIOLATION:
    return EACCES;
  case ERROR_NOT_ENOUGH_MEMORY:
    return ENOMEM;
  case ERROR_DISK_FULL:
    return ENOSPC;
  default:
    return EIO;
  }
}

} // namespace

bool Thread::start(void (*body)(void *), void *data) {
  process = processId();
  entry = body;
  argument = data;
  struct Trampoline {
    static unsigned __stdcall run(void *self) {
      auto *thread = static_cast<Thread *>(self);
      thread->entry(thread->argument);
      return 0;
    }
  };
  uintptr_t started = _beginthreadex(nullptr, 0, Trampoline::run, this, 0, nullptr);
  *reinterpret_cast<HANDLE *>(handle) = reinterpret_cast<HANDLE>(started);
  return started != 0;
}

void Thread::join() {
  HANDLE thread = *reinterpret_cast<HANDLE *>(handle);
  WaitForSingleObject(thread, INFINITE);
  CloseHandle(thread);
}

Semaphore::Semaphore() { static_assert(sizeof(Monitor) <= sizeof(handle)); }
Semaphore::~Semaphore() = default;

void Semaphore::post() {
  auto &monitor = *reinterpret_cast<Monitor *>(handle);
  AcquireSRWLockExclusive(&monitor.lock);
  ++count;
  WakeConditionVariable(&monitor.posted);
  ReleaseSRWLockExclusive(&monitor.lock);
}

bool Semaphore::wait(int64_t nanoseconds) {
  auto &monitor = *reinterpret_cast<Monitor *>(handle);
  int64_t start = monotonicNanoseconds();
  AcquireSRWLockExclusive(&monitor.lock);
  for (int64_t elapsed = 0; count == 0 && (nanoseconds < 0 || elapsed < nanoseconds);
       elapsed = monotonicNanoseconds() - start) {
    DWORD milliseconds = INFINITE;
    if (nanoseconds >= 0)
      milliseconds =
          static_cast<DWORD>(std::min<int64_t>((nanoseconds - elapsed) / 1'000'000 + 1, 1000));
    SleepConditionVariableSRW(&monitor.posted, &monitor.lock, milliseconds, 0);
  }
  bool isPosted = count > 0;
  count -= isPosted;
  ReleaseSRWLockExclusive(&monitor.lock);
  return isPosted;
}

void yieldCpu() { SwitchToThread(); }

int64_t monotonicNanoseconds() {
  constexpr int64_t second = 1'000'000'000;
  LARGE_INTEGER ticks, rate;
  QueryPerformanceCounter(&ticks);
  QueryPerformanceFrequency(&rate);
  return ticks.QuadPart / rate.QuadPart * second +
         ticks.QuadPart % rate.QuadPart * second / rate.QuadPart;
}

// The masks are empty for a process that spans several groups of processors.
int32_t usableCoreCount() {
  DWORD_PTR allowed = 0, present = 0;
  if (!GetProcessAffinityMask(GetCurrentProcess(), &allowed, &present) || !allowed)
    return std::max(static_cast<int32_t>(GetActiveProcessorCount(ALL_PROCESSOR_GROUPS)), 1);
  // A group has at most 64 cores, each of which is listed with its caches.
  SYSTEM_LOGICAL_PROCESSOR_INFORMATION entries[512];
  DWORD size = sizeof(entries);
  int32_t cores = 0;
  if (GetLogicalProcessorInformation(entries, &size))
    for (const auto &entry : std::span(entries, size / sizeof(*entries)))
      cores += entry.Relationship == RelationProcessorCore && (entry.ProcessorMask & allowed);
  return cores ? cores : std::popcount(allowed);
}

int MappedFile::open(const char *path) {
  HANDLE file = CreateFileW(WidePath(path).get(), GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_DELETE,
                            nullptr, OPEN_EXISTING, FILE_ATTRIBUTE_NORMAL, nullptr);
  if (file == INVALID_HANDLE_VALUE)
    return lastError();
  LARGE_INTEGER size;
  int error = 0;
  if (!GetFileSizeEx(file, &size)) {
    error = lastError();
  } else if (static_cast<uint64_t>(size.QuadPart) > PTRDIFF_MAX) {
    error = EFBIG;
  } else if (size.QuadPart) {
    HANDLE section = CreateFileMappingW(file, nullptr, PAGE_READONLY, 0, 0, nullptr);
    if (void *data = section ? MapViewOfFile(section, FILE_MAP_READ, 0, 0, 0) : nullptr)
      mapping = {static_cast<char *>(data), static_cast<size_t>(size.QuadPart)};
    else
      error = lastError();
    if (section)
      CloseHandle(section);
  }
  CloseHandle(file);
  return error;
}

void MappedFile::close() {
  if (!mapping.empty())
    UnmapViewOfFile(mapping.data());
  mapping = {};
}

int createFile(const char *path, int &descriptor) {
  descriptor =
      _wopen(WidePath(path).get(), _O_WRONLY | _O_CREAT | _O_EXCL | _O_BINARY | _O_NOINHERIT,
             _S_IREAD | _S_IWRITE);
  return descriptor < 0 ? errno : 0;
}

int writeFile(int descriptor, const void *data, int32_t size, int32_t &written) {
  int result = _write(descriptor, data, size);
  written = std::max(result, 0);
  return result < 0 ? errno : 0;
}

int publishFile(int descriptor, char *temporary, const char *path) {
  int error = _commit(descriptor) != 0 ? errno : 0;
  _close(descriptor);
  if (!error && !MoveFileExW(WidePath(temporary).get(), WidePath(path).get(),
                             MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH))
    error = lastError();
  return error;
}

void discardFile(int descriptor, const char *path) {
  if (descriptor >= 0)
    _close(descriptor);
  DeleteFileW(WidePath(path).get());
}

int64_t processId() { return GetCurrentProcessId(); }

} // namespace tenon::runtime

#endif
