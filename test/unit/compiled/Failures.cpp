// Memory is refused by an allocator. For the rest, the linker's --wrap sends the runtime's calls of
// the C library here.
#include "test/unit/compiled/Failures.h"

#include "test/unit/Catch.h"
#include "test/unit/runtime/Modules.h"

#include <cerrno>
#include <cstring>
#include <utility>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

namespace tenon::test {
namespace {

enum class Outage : uint8_t {
  Once,      ///< One request is refused.
  Lasting,   ///< So are the later ones, until the step has returned.
  Permanent, ///< They all are, and the scenario is abandoned.
};

struct Abandoned {};

/// The scenarios wait for each submitted call, so one thread at a time comes here.
class Run final : public Trial {
public:
  static inline Run *current = nullptr;

  Run(int64_t firstRefused, Outage outage) : firstRefused(firstRefused), outage(outage) {}

  void play(const std::function<void(Trial &)> &scenario) {
    std::unique_ptr<Run, void (*)(Run *)> scope(current = this, [](Run *) { current = nullptr; });
    try {
      scenario(*this);
    } catch (Abandoned) {
      isAbandoned = true;
    }
    CHECK(memory.live == 0);
    CHECK(held == 0);
  }

  /// Whether to refuse a request, which must then give `status` if that is not TENON_OK.
  bool refuses(const char *name, tenon_status status) {
    requests += name + std::string(" ");
    int64_t number = requestCount++;
    if (number < firstRefused || (number > firstRefused && (outage == Outage::Once || isOver)))
      return false;
    if (!expected)
      expected = status;
    return true;
  }

  tenon_allocator allocator() override {
    return {this, [](void *self, void *pointer, size_t size) -> void * {
              auto &run = *static_cast<Run *>(self);
              if (!pointer && run.refuses("memory", TENON_OUT_OF_MEMORY))
                return nullptr;
              return run.memory.hook().call(&run.memory, pointer, size);
            }};
  }

  void step(const Attempt &attempt, const Explain &explain) override {
    expected = TENON_OK;
    tenon_status status = attempt();
    INFO("step " << ++stepCount << " gave: " << tenon_status_message(status));
    REQUIRE(status == expected);
    if (!status)
      return;
    if (explain) {
      std::string message = explain();
      auto says = [&](const char *text) { return message.find(text) != std::string::npos; };
      CAPTURE(message);
      CHECK((status == TENON_SYSTEM_ERROR ? says(strerror(EIO))
                                          : says("cannot allocate") || says("out of memory")));
    }
    if (outage == Outage::Permanent)
      throw Abandoned();
    isOver = true;
    REQUIRE(attempt() == TENON_OK);
  }

  void keep(const std::string &bytes) override { results.push_back(bytes); }

  std::vector<std::string> results;
  std::string requests;
  int64_t requestCount = 0;
  int64_t held = 0; ///< Threads, descriptors and mappings.
  bool isAbandoned = false;

private:
  int64_t firstRefused;
  Outage outage;
  bool isOver = false;
  tenon_status expected = TENON_OK;
  int32_t stepCount = 0;
  CountingAllocator memory;
};

bool refuses(const char *name, bool matters = true) {
  if (!Run::current || !Run::current->refuses(name, matters ? TENON_SYSTEM_ERROR : TENON_OK))
    return false;
  errno = EIO;
  return true;
}

void hold(int64_t count) {
  if (Run::current)
    Run::current->held += count;
}

} // namespace

std::string failEachRequest(const std::function<void(Trial &)> &scenario) {
  Run reference(INT64_MAX, Outage::Once);
  reference.play(scenario);
  for (int64_t number = 0; number < reference.requestCount; ++number) {
    for (Outage outage : {Outage::Once, Outage::Lasting, Outage::Permanent}) {
      CAPTURE(reference.requests, number, outage);
      Run run(number, outage);
      run.play(scenario);
      CHECK((run.isAbandoned || run.results == reference.results));
    }
  }
  return reference.requests;
}

// NOLINTBEGIN(readability-identifier-naming): the linker chooses these names
extern "C" {

decltype(close) __real_close;
decltype(fstat) __real_fstat;
decltype(mmap) __real_mmap;
decltype(munmap) __real_munmap;
decltype(open) __real_open;
decltype(pthread_create) __real_pthread_create;
decltype(pthread_join) __real_pthread_join;
decltype(rename) __real_rename;
decltype(write) __real_write;

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*body)(void *), void *data) {
  int error = refuses("thread") ? EAGAIN : __real_pthread_create(thread, attributes, body, data);
  hold(!error);
  return error;
}

int __wrap_pthread_join(pthread_t thread, void **result) {
  int error = __real_pthread_join(thread, result);
  hold(-1);
  return error;
}

// Flushing a folder is a courtesy that not every file system allows, and so may fail unreported.
int __wrap_open(const char *path, int flags, mode_t mode) {
  struct stat status = {};
  bool isFolder = stat(path, &status) == 0 && S_ISDIR(status.st_mode);
  int descriptor = refuses("open", !isFolder) ? -1 : __real_open(path, flags, mode);
  hold(descriptor >= 0);
  return descriptor;
}

// Nothing needs to reach the disk, and waiting for that would take most of the time.
int __wrap_fsync(int descriptor) {
  struct stat status = {};
  return __real_fstat(descriptor, &status) || refuses("fsync", !S_ISDIR(status.st_mode)) ? -1 : 0;
}

int __wrap_close(int descriptor) {
  hold(-1);
  return __real_close(descriptor);
}

int __wrap_fstat(int descriptor, struct stat *status) {
  return refuses("fstat") ? -1 : __real_fstat(descriptor, status);
}

// As a write may, this one takes only a part.
ssize_t __wrap_write(int descriptor, const void *data, size_t size) {
  return refuses("write") ? -1 : __real_write(descriptor, data, std::min<size_t>(size, 200));
}

int __wrap_rename(const char *from, const char *to) {
  return refuses("rename") ? -1 : __real_rename(from, to);
}

void *__wrap_mmap(void *address, size_t size, int access, int flags, int descriptor, off_t offset) {
  void *data =
      refuses("mmap") ? MAP_FAILED : __real_mmap(address, size, access, flags, descriptor, offset);
  hold(data != MAP_FAILED);
  return data;
}

int __wrap_munmap(void *address, size_t size) {
  hold(-1);
  return __real_munmap(address, size);
}
}
// NOLINTEND(readability-identifier-naming)

} // namespace tenon::test
