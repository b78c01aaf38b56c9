// Opens the files that users name, and says what the wrong ones really are.
#pragma once

#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

namespace tenon {

/// What a file was given as.
enum class FileRole : uint8_t { Model, Tensor, Checkpoint };

/// A large file is mapped and not read. An error starts with the path.
llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>> openFile(llvm::StringRef path, FileRole role);

/// For a file that the reader of `role` does not take: what it is instead, and the way forward.
/// Nothing if it is of no known kind, or of the right one and so just damaged.
std::optional<std::string> explainWrongKind(llvm::MemoryBufferRef file, FileRole role);

/// The same for what a checkout or a download leaves in the place of any file. No real data looks
/// like that, so this may be asked before reading.
std::optional<std::string> explainStandIn(llvm::StringRef contents);

} // namespace tenon
