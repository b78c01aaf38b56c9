// Decodes element types, packed integers and the trees that sparse tensors are stored as.
#include "compiler/import/tflite/Tensors.h"

#include "compiler/import/StoredShapes.h"

#include <cstring>

namespace tenon::tflite {
namespace {

using enum ElementType;
using Stored = stored::TensorType;

struct Encoding {
  Stored stored;
  ElementType type;
  unsigned packedBits = 0; ///< if several elements share a byte
};

constexpr Encoding encodings[] = {
    {Stored::FLOAT32, F32},
    {Stored::FLOAT16, F16},
    {Stored::BFLOAT16, BF16},
    {Stored::FLOAT64, F64},
    {Stored::INT8, I8},
    {Stored::INT16, I16},
    {Stored::INT32, I32},
    {Stored::INT64, I64},
    {Stored::UINT8, U8},
    {Stored::UINT16, U16},
    {Stored::UINT32, U32},
    {Stored::UINT64, U64},
    {Stored::COMPLEX64, Complex64},
    {Stored::COMPLEX128, Complex128},
    {Stored::BOOL, Bool},
    {Stored::INT4, I8, 4},
    {Stored::UINT4, U8, 4},
    {Stored::INT2, I8, 2},
};

const Encoding *findEncoding(const stored::Tensor &tensor) {
  const Encoding *row = std::ranges::find(encodings, tensor.type(), &Encoding::stored);
  return row == std::end(encodings) ? nullptr : row;
}

/// The first `count` elements of `bytes`, which hold that many. The low bits of a byte come first.
HostTensor readElements(const File &file, StringRef bytes, const Encoding &encoding,
                        int64_t count) {
  if (encoding.packedBits == 0 && encoding.type != Bool)
    return {encoding.type, count, bytes.data(), file.getContents()};
  HostTensor elements(encoding.type, count);
  unsigned bits = encoding.packedBits ? encoding.packedBits : 8;
  for (int64_t position : llvm::seq(count)) {
    unsigned field =
        (uint8_t(bytes[position * bits / 8]) >> (position * bits % 8)) & ((1U << bits) - 1);
    elements.getMutableData()[position] =
        char(encoding.type == Bool ? field != 0
             : encoding.type == I8 ? llvm::SignExtend32(field, bits)
                                   : field);
  }
  return elements;
}

SmallVector<int64_t> readIndices(stored::SparseIndexVector kind, const void *table) {
  switch (table ? kind : stored::SparseIndexVector::NONE) {
  case stored::SparseIndexVector::Int32Vector:
    return listOf(static_cast<const stored::Int32Vector *>(table)->values());
  case stored::SparseIndexVector::Uint16Vector:
    return listOf(static_cast<const stored::Uint16Vector *>(table)->values());
  case stored::SparseIndexVector::Uint8Vector:
    return listOf(static_cast<const stored::Uint8Vector *>(table)->values());
  default:
    return {};
  }
}

/// The verifier lets a list of 64-bit numbers be aligned to only 32.
SmallVector<int64_t> readZeroPoints(const stored::QuantizationParameters &quantization) {
  SmallVector<int64_t> points(sizeOf(quantization.zero_point()));
  if (!points.empty())
    std::memcpy(points.data(), quantization.zero_point()->Data(), points.size_in_bytes());
  return points;
}

/// An axis of a sparse tensor, or of its blocks.
struct Level {
  int64_t extent, stride;
};

/// The axes of the tensor, counted in blocks, and then those of a block. Empty if they do not fit.
SmallVector<Level> listLevels(const stored::SparsityParameters &sparsity, Axes shape) {
  SmallVector<int64_t> order = listOf(sparsity.traversal_order());
  SmallVector<int64_t> blocked = listOf(sparsity.block_map());
  int64_t count = std::ssize(shape) + std::ssize(blocked);
  if (count > 2 * maxInternalRank || sizeOf(sparsity.dim_metadata()) != count ||
      !std::ranges::is_permutation(order, llvm::to_vector(llvm::seq(count))))
    return {};
  SmallVector<Level> levels;
  for (auto [extent, stride] : llvm::zip(shape, rowMajorStrides(toShape(shape))))
    levels.push_back({extent, stride.getConstantTerm()});
  for (int64_t axis : blocked) {
    auto depth = llvm::find(order, std::ssize(levels)) - order.begin();
    int64_t size = sparsity.dim_metadata()->Get(depth)->dense_size();
    if (axis < 0 || axis >= std::ssize(shape) || size < 1 || levels[axis].extent % size != 0)
      return {};
    levels.push_back({size, levels[axis].stride});
    levels[axis] = {levels[axis].extent / size, levels[axis].stride * size};
  }
  return levels;
}

/// The row-major position of each stored element, found one level of the tree at a time.
llvm::Expected<std::vector<int64_t>> locateElements(const stored::SparsityParameters &sparsity,
                                                    Axes shape, int64_t available) {
  SmallVector<Level> levels = listLevels(sparsity, shape);
  if (levels.empty())
    return makeError("its sparse layout does not suit the shape {0}", toString(toShape(shape)));
  std::vector<int64_t> positions{0};
  int64_t capacity = 1;
  for (auto [axis, metadata] :
       llvm::zip(listOf(sparsity.traversal_order()), listOf(sparsity.dim_metadata()))) {
    auto [extent, stride] = levels[axis];
    capacity *= extent;
    std::vector<int64_t> parents = std::exchange(positions, {});
    if (metadata->format() == stored::DimensionType::DENSE) {
      // Each node of the tree stands for an element or a segment, which the file has to hold.
      if (std::ssize(parents) * extent > available)
        return makeError("its sparse layout has more elements than the file");
      for (int64_t parent : parents)
        for (int64_t index : llvm::seq(extent))
          positions.push_back(parent + index * stride);
      continue;
    }
    auto segments = readIndices(metadata->array_segments_type(), metadata->array_segments());
    auto indices = readIndices(metadata->array_indices_type(), metadata->array_indices());
    if (segments.size() != parents.size() + 1 || !llvm::is_sorted(segments) || segments[0] < 0 ||
        segments.back() > std::min(std::ssize(indices), capacity) ||
        llvm::any_of(indices, [&](int64_t index) { return index < 0 || index >= extent; }))
      return makeError("the indices of its sparse axis {0} are out of order or of range", axis);
    for (auto [number, parent] : llvm::enumerate(parents))
      for (int64_t entry : llvm::seq(segments[number], segments[number + 1]))
        positions.push_back(parent + indices[entry] * stride);
  }
  return positions;
}

} // namespace

llvm::Expected<TensorFormat> readFormat(const File &file, const stored::Tensor &tensor) {
  const Encoding *encoding = findEncoding(tensor);
  if (!encoding) {
    std::string name = stored::EnumNameTensorType(tensor.type());
    return makeError("its element type, {0}, is not supported",
                     name.empty() ? std::to_string(int(tensor.type())) : name);
  }
  TensorFormat format{.type = encoding->type, .declaredShape = listOf(tensor.shape())};
  const stored::QuantizationParameters *given = tensor.quantization();
  if (!given || !isInteger(format.type))
    return format;
  if (findBlocks(tensor)) {
    if (!isConstant(file, tensor) || tensor.is_variable())
      return makeError("it is quantized by blocks, which only a constant can be");
    return format;
  }
  if (given->details_type() != stored::QuantizationDetails::NONE)
    return makeError("it is quantized in a custom way; quantize it by channels or by blocks");
  Quantization quantization{listOf(given->scale()), readZeroPoints(*given),
                            given->quantized_dimension()};
  if (quantization.scales.empty() || ArrayRef(quantization.scales) == ArrayRef(0.0F))
    return format;
  if (quantization.zeroPoints.size() == 1)
    quantization.zeroPoints.resize(quantization.scales.size(), quantization.zeroPoints[0]);
  if (quantization.zeroPoints.size() != quantization.scales.size())
    return makeError("it has {0} scales but {1} zero points", quantization.scales.size(),
                     quantization.zeroPoints.size());
  for (auto [scale, zeroPoint] : llvm::zip(quantization.scales, quantization.zeroPoints))
    if (!std::isfinite(scale) || scale < 0 || !llvm::isInt<17>(zeroPoint))
      return makeError("its scale {0} or its zero point {1} is out of range", scale, zeroPoint);
  format.quantization = std::move(quantization);
  return format;
}

const stored::BlockwiseQuantization *findBlocks(const stored::Tensor &tensor) {
  return tensor.quantization() ? tensor.quantization()->details_as_BlockwiseQuantization()
                               : nullptr;
}

bool isConstant(const File &file, const stored::Tensor &tensor) {
  return !file.getBytes(tensor).empty() || tensor.external_buffer() != 0 || tensor.sparsity() ||
         llvm::is_contained(listOf(tensor.shape()), 0);
}

llvm::Expected<HostTensor> readConstant(const File &file, const stored::Tensor &tensor,
                                        ElementType type) {
  if (tensor.external_buffer() != 0)
    return makeError("its data is in another file; save the model with its weights inside");
  SmallVector<int64_t> shape = listOf(tensor.shape());
  StringRef bytes = file.getBytes(tensor);
  if (llvm::Error error = tensor.sparsity()
                              ? checkSparseShape(type, shape, bytes.size()).takeError()
                              : checkShape(type, shape).takeError())
    return error;
  int64_t count = countElements(shape);
  if (count == 0)
    return HostTensor(type, shape);
  std::vector<int64_t> positions;
  if (tensor.sparsity()) {
    auto available = int64_t(4 * file.getContents()->getBufferSize());
    if (llvm::Error error =
            locateElements(*tensor.sparsity(), shape, available).moveInto(positions))
      return error;
    count = std::ssize(positions);
  }
  const Encoding &encoding = *findEncoding(tensor);
  size_t size = getByteSize(type);
  size_t needed =
      encoding.packedBits ? llvm::divideCeil(count * encoding.packedBits, 8) : count * size;
  // LiteRT accepts spare bytes, and some converters pad with them.
  if (bytes.size() < needed)
    return makeError("its {0} elements take {1} bytes, but its buffer has {2}", count, needed,
                     bytes.size());
  if (count == 0)
    return HostTensor(type, shape);
  HostTensor elements = readElements(file, bytes, encoding, count);
  if (!tensor.sparsity())
    return elements.reshape(shape);
  HostTensor dense(type, shape);
  for (auto [number, position] : llvm::enumerate(positions))
    std::memcpy(dense.getMutableData() + position * size, elements.getData() + number * size, size);
  return dense;
}

} // namespace tenon::tflite
