// Replaces a file all at once. Failures are errno values, and 0 is success.
#ifndef TENON_RUNTIME_CORE_REPLACEMENTFILE_H
#define TENON_RUNTIME_CORE_REPLACEMENTFILE_H

#include "runtime/core/Platform.h"

namespace tenon::runtime {

/// A file that takes the place of another once it is complete and on the disk.
class ReplacementFile {
public:
  /// `path` must outlive this. `temporary` is room for temporarySize(path) characters.
  ReplacementFile(const char *path, char *temporary);
  ReplacementFile(const ReplacementFile &) = delete;
  ReplacementFile &operator=(const ReplacementFile &) = delete;
  ~ReplacementFile();

  static int64_t temporarySize(const char *path);

  /// Does nothing once anything has failed.
  void write(const void *data, int64_t size);
  /// Returns the first failure.
  int commit();

private:
  const char *path;
  char *temporary;
  int descriptor = -1;
  int error = 0;
};

} // namespace tenon::runtime

#endif
