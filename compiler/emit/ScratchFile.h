// Intermediate files, of which nothing is left however the process ends.
#pragma once

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

#include <string>

namespace tenon {

/// A file in the system's temporary folder that has no name there. It lasts as long as this object.
class ScratchFile {
public:
  using Writer = llvm::function_ref<llvm::Error(llvm::raw_pwrite_stream &)>;

  /// It holds what `fill` writes, if anything.
  static llvm::Expected<ScratchFile> create(Writer fill = nullptr);

  ScratchFile(ScratchFile &&other) noexcept : descriptor(std::exchange(other.descriptor, -1)) {}
  ~ScratchFile();

  /// A path by which this process, and the programs that it starts, can open the file.
  std::string getPath() const;
  llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>> read() const;

private:
  explicit ScratchFile(int descriptor) : descriptor(descriptor) {}

  int descriptor;
};

} // namespace tenon
