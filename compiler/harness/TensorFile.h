// Tensors on disk: NumPy's .npy and ONNX's .pb.
#pragma once

#include "compiler/import/onnx/Tensors.h"

namespace tenon {

enum class TensorFormat : uint8_t { Npy, Onnx };

struct TensorFile {
  std::string path;
  std::string name; ///< that the file gives its tensor, if any
  HostTensor tensor;
  std::optional<TensorList> list{}; ///< instead of `tensor`
};

/// Tells the format from the contents. An error starts with the path.
llvm::Expected<TensorFile> readTensorFile(llvm::StringRef path);
/// The same for the value of an input or an output, which may also be a sequence or an optional.
llvm::Expected<TensorFile> readValueFile(llvm::StringRef path);

void writeTensor(const HostTensor &tensor, llvm::StringRef name, TensorFormat format,
                 llvm::raw_ostream &stream);

} // namespace tenon
