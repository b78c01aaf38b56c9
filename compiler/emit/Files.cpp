// Creates, renames and removes temporary files.
#include "compiler/emit/Files.h"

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

llvm::ErrorOr<TemporaryFile> TemporaryFile::createIn(StringRef folder, const llvm::Twine &pattern) {
  // LLVM's own functions would also replace each '%' in the name of the folder.
  llvm::SmallString<128> name, path(folder);
  fs::createUniquePath(pattern, name, /*MakeAbsolute=*/false);
  llvm::sys::path::append(path, name);
  UninterruptedScope untilRegistered;
  std::error_code code;
  llvm::raw_fd_ostream file(path, code, fs::CD_CreateNew);
  if (code)
    return code;
  return TemporaryFile(path);
}

llvm::Expected<TemporaryFile> TemporaryFile::create(StringRef extension) {
  llvm::SmallString<128> folder;
  llvm::sys::path::system_temp_directory(/*erasedOnReboot=*/true, folder);
  llvm::ErrorOr<TemporaryFile> file = createIn(folder, "tenon-%%%%%%%%%%%%." + extension);
  // That folder is shared with other users.
  std::error_code code =
      file ? fs::setPermissions(file->path, fs::owner_read | fs::owner_write) : file.getError();
  if (code)
    return llvm::createStringError("cannot create a temporary file in " + folder + ": " +
                                   code.message() + "; set TMPDIR to a writable folder");
  return std::move(*file);
}

llvm::Expected<TemporaryFile> TemporaryFile::createBeside(StringRef destination) {
  StringRef folder = llvm::sys::path::parent_path(destination);
  if (!folder.empty() && !fs::is_directory(folder))
    return cannotWrite(destination, "there is no folder " + folder);
  llvm::ErrorOr<TemporaryFile> file = createIn(folder, ".tenon-%%%%%%%%%%%%.tmp");
  if (!file)
    return cannotWrite(destination, file.getError().message());
  return std::move(*file);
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

llvm::Error writeFile(StringRef path, StringRef shownPath,
                      llvm::function_ref<llvm::Error(llvm::raw_pwrite_stream &)> fill) {
  std::error_code code;
  llvm::raw_fd_ostream stream(path, code);
  if (code)
    return cannotWrite(shownPath, code.message());
  llvm::Error error = fill(stream);
  stream.close();
  code = stream.error();
  stream.clear_error();
  return error || !code ? std::move(error) : cannotWrite(shownPath, code.message());
}

llvm::Error OutputFiles::write(StringRef destination,
                               llvm::function_ref<llvm::Error(llvm::raw_ostream &)> fill) {
  llvm::Expected<std::string> path = add(destination);
  return path ? writeFile(*path, destination, fill) : path.takeError();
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
