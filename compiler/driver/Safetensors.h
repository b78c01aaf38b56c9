// Reads and writes safetensors files: the length of a header, that header in JSON, and the data.
#pragma once

#include "compiler/dialect/HostTensor.h"

#include "llvm/Support/Error.h"

#include <map>

namespace tenon {

struct Safetensors {
  /// Whether a file claims to be one. It may be cut short.
  static bool is(llvm::StringRef bytes);
  /// The tensors share `bytes`, which `owner` keeps. An error has no path.
  static llvm::Expected<Safetensors> read(llvm::StringRef bytes,
                                          const std::shared_ptr<const void> &owner);
  /// An error comes before any byte does.
  llvm::Error write(llvm::raw_ostream &stream) const;

  std::map<std::string, HostTensor> tensors;
  std::map<std::string, std::string> metadata;
  /// The tensors of a type that Tenon lacks, with its name.
  std::map<std::string, std::string> unreadable;
};

} // namespace tenon
