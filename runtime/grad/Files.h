// All that checkpoints ask of an operating system. Failures are errno values, and 0 is success.
#ifndef TENON_RUNTIME_GRAD_FILES_H
#define TENON_RUNTIME_GRAD_FILES_H

#include <cstdint>
#include <span>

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

class MappedFile {
public:
  MappedFile() = default;
  MappedFile(const MappedFile &) = delete;
  MappedFile &operator=(const MappedFile &) = delete;
  ~MappedFile();

  int open(const char *path);
  std::span<const char> bytes() const { return mapping; }

private:
  std::span<char> mapping;
};

} // namespace tenon::runtime

#endif
