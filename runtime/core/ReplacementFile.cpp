// Writes a file under another name, and then renames it.
#include "runtime/core/ReplacementFile.h"

#include "runtime/core/Message.h"

#include <algorithm>
#include <cerrno>
#include <cstring>

namespace tenon::runtime {

constexpr int64_t maxSuffixSize = 48;

int64_t ReplacementFile::temporarySize(const char *path) {
  return static_cast<int64_t>(strlen(path)) + maxSuffixSize;
}

// It lies beside its target, as only a rename within one file system is atomic.
ReplacementFile::ReplacementFile(const char *path, char *temporary)
    : path(path), temporary(temporary) {
  char *end = std::copy_n(path, strlen(path), temporary);
  for (int64_t attempt = 0; attempt == 0 || error == EEXIST; ++attempt) {
    Message suffix;
    suffix.format(".{0}-{1}.tmp", {processId(), attempt});
    std::copy_n(suffix.text(), strlen(suffix.text()) + 1, end);
    error = createFile(temporary, descriptor);
  }
}

ReplacementFile::~ReplacementFile() {
  if (descriptor >= 0)
    discardFile(descriptor, temporary);
}

void ReplacementFile::write(const void *data, int64_t size) {
  constexpr int64_t maxWrite = 1 << 30;
  const auto *next = static_cast<const char *>(data);
  while (size > 0 && !error) {
    int32_t written = 0;
    error = writeFile(descriptor, next, static_cast<int32_t>(std::min(size, maxWrite)), written);
    next += written;
    size -= written;
  }
}

int ReplacementFile::commit() {
  if (error)
    return error;
  error = publishFile(descriptor, temporary, path);
  descriptor = -1;
  if (error)
    discardFile(descriptor, temporary);
  return error;
}

} // namespace tenon::runtime
