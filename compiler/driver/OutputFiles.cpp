// Finds where a path leads, writes beside that, and swaps the new files for the old.
#include "compiler/driver/OutputFiles.h"

#include "llvm/Support/Path.h"
#include "llvm/Support/Signals.h"

#include <array>
#include <climits>
#include <csignal>
#include <fcntl.h>
#include <unistd.h>

namespace tenon {
namespace {

namespace fs = llvm::sys::fs;
using llvm::StringRef;

llvm::Error cannotWrite(StringRef path, const llvm::Twine &cause) {
  return llvm::createStringError(path + ": cannot write this file: " + cause);
}

/// Holds back this thread's signals while it lives.
class UninterruptedScope {
public:
  UninterruptedScope() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &previous);
  }
  ~UninterruptedScope() { pthread_sigmask(SIG_SETMASK, &previous, nullptr); }

private:
  sigset_t previous;
};

StringRef getFolder(StringRef path) {
  return llvm::sys::path::has_parent_path(path) ? llvm::sys::path::parent_path(path) : ".";
}

/// The open file that `path` stands for. Opening that again would lose its position, and renaming
/// over it would take the file away from the shell that redirected to it.
std::optional<int> getDescriptor(StringRef path) {
  if (path == "-")
    return STDOUT_FILENO;
  int descriptor = 0;
  if (llvm::to_integer(llvm::sys::path::filename(path), descriptor, 10) &&
      fs::equivalent(getFolder(path), "/dev/fd"))
    return descriptor;
  return std::nullopt;
}

/// Unlike real_path(), this reaches a file that does not exist yet, and stops at a descriptor.
std::string followLinks(StringRef start) {
  constexpr int maxLinks = 40;
  std::string path = start.str();
  std::array<char, PATH_MAX> text;
  for (int links = 0; links < maxLinks && !getDescriptor(path); ++links) {
    ssize_t size = readlink(path.c_str(), text.data(), text.size());
    if (size <= 0)
      break;
    StringRef next(text.data(), size);
    path = llvm::sys::path::is_absolute(next) ? next.str() : (getFolder(path) + "/" + next).str();
  }
  return path;
}

bool isDeviceOrPipe(StringRef path) {
  fs::file_status status;
  return !fs::status(path, status) && fs::is_other(status);
}

/// Fills and closes a file.
llvm::Error fillFile(int descriptor, StringRef destination, OutputFiles::Writer fill) {
  llvm::raw_fd_ostream stream(descriptor, /*shouldClose=*/true);
  llvm::Error error = fill(stream);
  stream.close();
  std::error_code code = stream.error();
  stream.clear_error();
  return error || !code ? std::move(error) : cannotWrite(destination, code.message());
}

bool exchangeFiles(const std::string &first, const std::string &second) {
  return renameat2(AT_FDCWD, first.c_str(), AT_FDCWD, second.c_str(), RENAME_EXCHANGE) == 0;
}

} // namespace

void OutputFiles::protect(llvm::ArrayRef<std::string> paths) { llvm::append_range(sources, paths); }

llvm::Error OutputFiles::check(StringRef destination) const {
  std::string target = followLinks(destination);
  if (getDescriptor(target) || isDeviceOrPipe(target))
    return llvm::Error::success();
  StringRef folder = getFolder(target);
  if (!fs::is_directory(folder))
    return cannotWrite(destination, "there is no folder " + folder);
  if (std::error_code code = fs::access(folder, fs::AccessMode::Write))
    return cannotWrite(destination, "the folder " + folder + " is not writable: " + code.message());
  fs::file_status status;
  if (std::error_code code = fs::status(target, status);
      code && code != std::errc::no_such_file_or_directory)
    return cannotWrite(destination, code.message());
  if (fs::is_directory(status))
    return cannotWrite(destination, "it is a folder");
  for (const std::string &source : sources)
    if (fs::equivalent(source, target))
      return cannotWrite(destination, "it is read as a part of the model; name another output");
  return llvm::Error::success();
}

llvm::Expected<int> OutputFiles::stage(StringRef destination, const std::string &target,
                                       bool isExecutable) {
  StringRef folder = getFolder(target);
  fs::UniqueID folderId;
  if (std::error_code code = fs::getUniqueID(folder, folderId))
    return cannotWrite(destination, code.message());
  if (!places.emplace(folderId, llvm::sys::path::filename(target)).second)
    return cannotWrite(destination, "two outputs would both go there; rename one");
  // Given the whole path, LLVM would also replace each '%' in the name of the folder.
  llvm::SmallString<32> name;
  fs::createUniquePath(".tenon-%%%%%%%%%%%%.tmp", name, /*MakeAbsolute=*/false);
  std::string temporary = (folder + "/" + name).str();

  UninterruptedScope untilRegistered;
  int descriptor = -1;
  if (std::error_code code = fs::openFileForWrite(temporary, descriptor, fs::CD_CreateNew,
                                                  fs::OF_None, isExecutable ? 0777 : 0666))
    return cannotWrite(destination, code.message());
  llvm::sys::RemoveFileOnSignal(temporary);
  staged.push_back({destination.str(), target, temporary});
  return descriptor;
}

llvm::Error OutputFiles::write(StringRef destination, Writer fill, bool isExecutable) {
  if (llvm::Error error = check(destination))
    return error;
  std::string target = followLinks(destination);
  std::optional<int> opened = getDescriptor(target);
  if (opened == STDOUT_FILENO)
    return fill(llvm::outs());
  if (!opened && !isDeviceOrPipe(target)) {
    llvm::Expected<int> descriptor = stage(destination, target, isExecutable);
    return descriptor ? fillFile(*descriptor, destination, fill) : descriptor.takeError();
  }
  int descriptor = opened ? dup(*opened) : open(target.c_str(), O_WRONLY | O_CLOEXEC);
  if (descriptor < 0)
    return cannotWrite(destination, llvm::errnoAsErrorCode().message());
  return fillFile(descriptor, destination, fill);
}

llvm::Error OutputFiles::commit() {
  UninterruptedScope untilAllAreReplaced;
  // An exchange keeps the earlier file, under the temporary name, in case a later one fails.
  std::vector<const Staged *> exchanged, created;
  for (const Staged &file : staged) {
    if (exchangeFiles(file.temporary, file.target)) {
      exchanged.push_back(&file);
      continue;
    }
    // Either there is no earlier file, or the file system cannot keep it.
    bool isNew = !fs::exists(file.target);
    if (std::error_code code = fs::rename(file.temporary, file.target)) {
      for (const Staged *earlier : exchanged)
        exchangeFiles(earlier->temporary, earlier->target);
      for (const Staged *earlier : created)
        std::ignore = fs::remove(earlier->target);
      return cannotWrite(file.destination, code.message());
    }
    if (isNew)
      created.push_back(&file);
  }
  removeTemporaries();
  return llvm::Error::success();
}

void OutputFiles::removeTemporaries() {
  for (const Staged &file : std::exchange(staged, {})) {
    std::ignore = fs::remove(file.temporary);
    llvm::sys::DontRemoveFileOnSignal(file.temporary);
  }
  places.clear();
}

} // namespace tenon
