// Files.h for POSIX systems.
#include "runtime/grad/Files.h"

#include "runtime/core/Message.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

namespace tenon::runtime {

constexpr int64_t maxSuffixSize = 48;

int64_t ReplacementFile::temporarySize(const char *path) {
  return static_cast<int64_t>(strlen(path)) + maxSuffixSize;
}

// It lies beside its target, as only a rename within one file system is atomic.
ReplacementFile::ReplacementFile(const char *path, char *temporary)
    : path(path), temporary(temporary) {
  char *end = stpcpy(temporary, path);
  for (int64_t attempt = 0; attempt == 0 || error == EEXIST; ++attempt) {
    Message suffix;
    suffix.format(".{0}-{1}.tmp", {getpid(), attempt});
    stpcpy(end, suffix.text());
    descriptor = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    error = descriptor < 0 ? errno : 0;
  }
}

ReplacementFile::~ReplacementFile() {
  if (descriptor < 0)
    return;
  close(descriptor);
  unlink(temporary);
}

void ReplacementFile::write(const void *data, int64_t size) {
  constexpr int64_t maxWrite = 1 << 30; // Some systems refuse more than fits an int.
  const auto *next = static_cast<const char *>(data);
  while (size > 0 && !error) {
    ssize_t written = ::write(descriptor, next, std::min(size, maxWrite));
    if (written >= 0) {
      next += written;
      size -= written;
    } else if (errno != EINTR) {
      error = errno;
    }
  }
}

int ReplacementFile::commit() {
  if (error)
    return error;
  if (fsync(descriptor) != 0 || rename(temporary, path) != 0)
    return errno;
  close(descriptor);
  descriptor = -1;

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
  close(descriptor);
  return error;
}

MappedFile::~MappedFile() {
  if (!mapping.empty())
    munmap(mapping.data(), mapping.size());
}

} // namespace tenon::runtime
