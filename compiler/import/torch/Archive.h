// The zip file that torch.export.save writes: one program as JSON, and the bytes of its tensors.
#pragma once

#include "compiler/dialect/HostTensor.h"
#include "compiler/import/torch/Program.h"

#include "llvm/Support/MemoryBuffer.h"

namespace tenon::torch {

/// A parameter, a buffer or a constant.
struct StoredTensor {
  HostTensor tensor;
  /// The first name of the tensor, which is another if the two are tied.
  StringRef firstName;
  bool requiresGradient = false;
};

struct Archive {
  /// Whether a file claims to be one, of any version.
  static bool is(StringRef bytes);
  /// `model` chooses among the programs of a package, and may be empty. An error has no path.
  /// Tensors may share the buffer.
  static llvm::Expected<Archive> read(const std::shared_ptr<llvm::MemoryBuffer> &file,
                                      StringRef model);

  Program program;
  /// By the `target` of an input of the program.
  llvm::StringMap<StoredTensor> tensors;
};

} // namespace tenon::torch
