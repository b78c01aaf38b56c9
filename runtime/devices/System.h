// All that the device libraries ask of an operating system, beyond files.
#ifndef TENON_RUNTIME_DEVICES_SYSTEM_H
#define TENON_RUNTIME_DEVICES_SYSTEM_H

#include "runtime/devices/Support.h"

#include <pthread.h>

namespace tenon::runtime {

struct Mutex {
  pthread_mutex_t handle = PTHREAD_MUTEX_INITIALIZER;
};

class Lock {
public:
  explicit Lock(Mutex &mutex) : mutex(mutex) { pthread_mutex_lock(&mutex.handle); }
  Lock(const Lock &) = delete;
  Lock &operator=(const Lock &) = delete;
  ~Lock() { pthread_mutex_unlock(&mutex.handle); }

private:
  Mutex &mutex;
};

/// A driver's library. It is never unloaded, since drivers leave threads running.
class SharedLibrary {
public:
  /// Loads `path`, or if that is null the first of `usualNames` that is there. `cure` ends the
  /// message of a failure.
  tenon_status open(const char *path, std::initializer_list<const char *> usualNames,
                    const char *cure);

  /// Notes a symbol that is missing, for check().
  template <typename Function>
  void find(const char *symbol, Function *&function) {
    function = reinterpret_cast<Function *>(findSymbol(symbol));
  }
  tenon_status check() const;

  const char *getName() const { return name; }

private:
  void *findSymbol(const char *symbol);

  void *handle = nullptr;
  const char *name = nullptr, *cure = nullptr, *missing = nullptr;
};

/// Addresses that nothing else will get, and that cannot be read or written. Null on failure.
char *reserveAddresses(int64_t size);
void releaseAddresses(char *start, int64_t size);

/// Null if it is unset or empty, and in a program with raised privileges.
const char *readEnvironment(const char *name);

/// Makes the folders that lead to the file at `path`, as far as it can.
void makeFoldersFor(char *path);

struct FolderEntry {
  char name[64];
  int64_t size;
  int64_t time; ///< Of its last change, in nanoseconds.
};

/// The plain files in `folder` whose names are wanted, and fit. One that cannot be read has none.
tenon_status listFiles(const char *folder, bool (*isWanted)(const char *name),
                       Vector<FolderEntry> &files);
/// Makes now the time of a file's last change, if it can.
void touchFile(const char *path);
/// Tells whether the file is gone.
bool removeFile(const char *path);

} // namespace tenon::runtime

#endif
