// What a TFLite file says of a tensor: its element type, its quantization and its contents.
#pragma once

#include "compiler/dialect/HostTensor.h"
#include "compiler/import/tflite/File.h"

namespace tenon::tflite {

/// The integer q stands for (q - zero point) * scale. There is one of each for the whole tensor, or
/// for each index of `axis`, or none if the tensor is not quantized.
struct Quantization {
  explicit operator bool() const { return !scales.empty(); }

  SmallVector<float, 1> scales;
  SmallVector<int64_t, 1> zeroPoints;
  int64_t axis = 0;
};

struct TensorFormat {
  ElementType type = ElementType::F32;
  Quantization quantization;
  /// As the file has it. Only an operator that has no other way to know may rely on it.
  SmallVector<int64_t> declaredShape;
};

/// Integers of fewer than 8 bits are read as bytes.
llvm::Expected<TensorFormat> readFormat(const File &file, const stored::Tensor &tensor);
/// Null unless the tensor is quantized by blocks. Its format then has no quantization, since
/// operators get it as floats.
const stored::BlockwiseQuantization *findBlocks(const stored::Tensor &tensor);

/// Whether the file holds a tensor's elements, of which there may be none.
bool isConstant(const File &file, const stored::Tensor &tensor);
/// A sparse constant is made dense. Any other shares the file's bytes if it can.
llvm::Expected<HostTensor> readConstant(const File &file, const stored::Tensor &tensor,
                                        ElementType type);

} // namespace tenon::tflite
