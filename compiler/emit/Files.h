// Files that leave no trace unless the whole job succeeds, even if it is interrupted.
#pragma once

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/Error.h"

#include <string>
#include <vector>

namespace tenon {

/// An empty file with a new name. It is removed with this object, or by a signal.
class TemporaryFile {
public:
  /// In the system's folder for temporary files. `extension` has no dot.
  static llvm::Expected<TemporaryFile> create(llvm::StringRef extension);
  /// In the folder of `destination`, so that renaming it to that is atomic.
  static llvm::Expected<TemporaryFile> createBeside(llvm::StringRef destination);

  TemporaryFile(TemporaryFile &&other) noexcept : path(std::exchange(other.path, {})) {}
  ~TemporaryFile();

  const std::string &getPath() const { return path; }

private:
  explicit TemporaryFile(llvm::StringRef path);
  /// Each '%' in `pattern` becomes a random digit.
  static llvm::ErrorOr<TemporaryFile> createIn(llvm::StringRef folder, const llvm::Twine &pattern);

  std::string path;
};

/// Gives `path` the contents that `fill` writes. An error calls the file `shownPath`.
llvm::Error writeFile(llvm::StringRef path, llvm::StringRef shownPath,
                      llvm::function_ref<llvm::Error(llvm::raw_pwrite_stream &)> fill);

/// Files that replace their destinations together, on `commit`, or else not at all.
class OutputFiles {
public:
  /// The path at which to write what `destination` is to hold.
  llvm::Expected<std::string> add(llvm::StringRef destination);
  /// Adds `destination`, with the contents that `fill` writes.
  llvm::Error write(llvm::StringRef destination,
                    llvm::function_ref<llvm::Error(llvm::raw_ostream &)> fill);
  llvm::Error commit();

private:
  std::vector<std::pair<TemporaryFile, std::string>> staged;
};

} // namespace tenon
