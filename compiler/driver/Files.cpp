// Creates, renames and removes temporary files.
#include "compiler/driver/Files.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Signals.h"

#include <array>
#include <csignal>

namespace tenon {
namespace {

namespace fs = llvm::sys::fs;
using llvm::StringRef;

llvm::Error cannotWrite(StringRef path, const llvm::Twine &cause) {
  return llvm::createStringError(path + ": cannot write this file: " + cause);
}

/// Holds back requests to stop while it lives. A signal mask would cover only one thread.
class UninterruptedScope {
public:
  UninterruptedScope() {
    struct sigaction defer = {};
    defer.sa_handler = [](int signal) { pending = signal; };
    for (auto [signal, action] : llvm::zip(signals, previous))
      sigaction(signal, &defer, &action);
  }
  ~UninterruptedScope() {
    for (auto [signal, action] : llvm::zip(signals, previous))
      sigaction(signal, &action, nullptr);
    if (pending)
      std::raise(pending);
  }

private:
  static constexpr std::array signals = {SIGINT, SIGTERM, SIGHUP};
  static inline volatile std::sig_atomic_t pending = 0;
  std::array<struct sigaction, signals.size()> previous;
};

} // namespace

TemporaryFile::TemporaryFile(StringRef path) : path(path) { llvm::sys::RemoveFileOnSignal(path); }

TemporaryFile::~TemporaryFile() {
  if (path.empty())
    return;
  std::ignore = fs::remove(path);
  llvm::sys::DontRemoveFileOnSignal(path);
}

llvm::Expected<TemporaryFile> TemporaryFile::create(StringRef extension) {
  UninterruptedScope untilRegistered;
  llvm::SmallString<128> path;
  if (std::error_code code = fs::createTemporaryFile("tenon", extension, path))
    return llvm::createStringError("cannot create a temporary file: " + code.message() +
                                   "; set TMPDIR to a writable folder");
  return TemporaryFile(path);
}

llvm::Expected<TemporaryFile> TemporaryFile::createBeside(StringRef destination) {
  UninterruptedScope untilRegistered;
  StringRef folder = llvm::sys::path::parent_path(destination);
  if (!folder.empty() && !fs::is_directory(folder))
    return cannotWrite(destination, "there is no folder " + folder);
  // Only the file's name is a pattern: the folder's may have a '%' of its own.
  llvm::SmallString<128> name, path(folder);
  fs::createUniquePath(".tenon-%%%%%%%%%%%%.tmp", name, /*MakeAbsolute=*/false);
  llvm::sys::path::append(path, name);
  std::error_code code;
  llvm::raw_fd_ostream file(path, code, fs::CD_CreateNew);
  if (code)
    return cannotWrite(destination, code.message());
  return TemporaryFile(path);
}

llvm::Expected<std::string> OutputFiles::add(StringRef destination) {
  if (fs::is_directory(destination))
    return cannotWrite(destination, "it is a folder");
  // A device or a pipe has no contents to keep, and must not be replaced.
  if (fs::exists(destination) && !fs::is_regular_file(destination))
    return destination.str();
  // A symbolic link stays, and its target is replaced.
  llvm::SmallString<128> target;
  if (!fs::is_symlink_file(destination) || fs::real_path(destination, target))
    target = destination;
  llvm::Expected<TemporaryFile> file = TemporaryFile::createBeside(target);
  if (!file)
    return file.takeError();
  return staged.emplace_back(std::move(*file), target).first.getPath();
}

llvm::Error OutputFiles::write(StringRef destination,
                               llvm::function_ref<llvm::Error(llvm::raw_ostream &)> fill) {
  llvm::Expected<std::string> path = add(destination);
  if (!path)
    return path.takeError();
  std::error_code code;
  llvm::raw_fd_ostream stream(*path, code);
  if (code)
    return cannotWrite(destination, code.message());
  llvm::Error error = fill(stream);
  stream.close();
  code = stream.error();
  stream.clear_error();
  return error || !code ? std::move(error) : cannotWrite(destination, code.message());
}

llvm::Error OutputFiles::commit() {
  UninterruptedScope untilAllAreReplaced;
  for (const auto &[file, destination] : staged)
    if (std::error_code code = fs::rename(file.getPath(), destination))
      return cannotWrite(destination, code.message());
  staged.clear();
  return llvm::Error::success();
}

} // namespace tenon
