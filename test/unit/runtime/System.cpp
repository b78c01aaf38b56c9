// System.h, for POSIX.
#include "test/unit/runtime/System.h"

#include <cerrno>
#include <filesystem>
#include <fstream>

#include <sys/wait.h>
#include <unistd.h>

namespace tenon::test {

namespace fs = std::filesystem;

Folder::Folder() : path(fs::temp_directory_path() / "tenon test XXXXXX") {
  if (!mkdtemp(path.data()))
    throw std::system_error(errno, std::generic_category(), path);
}

Folder::~Folder() { fs::remove_all(path); }

void Folder::write(const std::string &name, const std::string &content) const {
  fs::create_directories(fs::path(*this / name).parent_path());
  std::ofstream(*this / name) << content;
}

int64_t Folder::fileCount() const { return std::distance(fs::directory_iterator(path), {}); }

std::string contentOf(const std::string &path) {
  std::ifstream stream(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(stream), {}};
}

int runInChild(const std::function<bool()> &body) {
  pid_t child = fork();
  if (child < 0)
    throw std::system_error(errno, std::generic_category(), "fork");
  if (child == 0) {
    alarm(300);
    // An exception must not take the child back into the tests.
    [&]() noexcept { _exit(body() ? 0 : 1); }();
  }
  int status = 0;
  if (waitpid(child, &status, 0) != child)
    throw std::system_error(errno, std::generic_category(), "waitpid");
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

} // namespace tenon::test
