// Scratch folders and child processes.
#ifndef TENON_TEST_UNIT_RUNTIME_SYSTEM_H
#define TENON_TEST_UNIT_RUNTIME_SYSTEM_H

#include <functional>
#include <string>

namespace tenon::test {

/// A new folder, which goes with all that is in it.
class Folder {
public:
  Folder();
  Folder(const Folder &) = delete;
  Folder &operator=(const Folder &) = delete;
  ~Folder();

  std::string operator/(const std::string &name) const { return path + "/" + name; }
  /// Also makes the folders that `name` leads through.
  void write(const std::string &name, const std::string &content) const;
  int64_t fileCount() const;

  std::string path;
};

std::string contentOf(const std::string &path);

/// Runs `body` in the child of a fork(). Gives 0 if it returns true, 1 if not, and otherwise 128
/// and the signal that ended it. One that hangs gets SIGALRM.
int runInChild(const std::function<bool()> &body);

} // namespace tenon::test

#endif
