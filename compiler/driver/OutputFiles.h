// The files that a command writes, which replace earlier ones all together or not at all.
#pragma once

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/FileSystem.h"

#include <set>
#include <string>
#include <vector>

namespace tenon {

/// Each file is written beside its destination, and is removed again with this object, or by
/// LLVM's interrupt handlers, unless it is committed.
///
/// A symbolic link stays, and its target is replaced. A device, a pipe, /dev/stdout or "-" has no
/// contents to keep, and is written at once.
class OutputFiles {
public:
  using Writer = llvm::function_ref<llvm::Error(llvm::raw_ostream &)>;

  OutputFiles() = default;
  OutputFiles(const OutputFiles &) = delete;
  ~OutputFiles() { removeTemporaries(); }

  /// Refuses from now on to replace these files, from which the outputs are made.
  void protect(llvm::ArrayRef<std::string> paths);
  /// Tells before long work whether `write` can be expected to succeed after it.
  llvm::Error check(llvm::StringRef destination) const;
  llvm::Error write(llvm::StringRef destination, Writer fill, bool isExecutable = false);
  /// Replaces the destinations. The calling thread handles no signal meanwhile.
  llvm::Error commit();

private:
  struct Staged {
    std::string destination; ///< as the user spelled it
    std::string target;      ///< where its links lead
    std::string temporary;
  };

  /// Gives a descriptor for a new file beside `target`.
  llvm::Expected<int> stage(llvm::StringRef destination, const std::string &target,
                            bool isExecutable);
  void removeTemporaries();

  std::vector<std::string> sources;
  std::vector<Staged> staged;
  /// The folder and the name of each target.
  std::set<std::pair<llvm::sys::fs::UniqueID, std::string>> places;
};

} // namespace tenon
