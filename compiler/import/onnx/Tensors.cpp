// Decodes the many ways in which ONNX stores a tensor's elements, and encodes one of them.
#include "compiler/import/onnx/Tensors.h"

#include "compiler/import/Budget.h"
#include "compiler/import/FileKinds.h"
#include "compiler/import/StoredShapes.h"
#include "compiler/import/onnx/SmallTypes.h"
#include "schemas/onnx.pb.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

namespace tenon {
namespace onnx {
namespace {

struct DataType {
  StringRef name;
  std::optional<ElementType> type;
};

using enum ElementType;
/// In the order of ONNX's numbers. The small types follow.
const DataType dataTypes[] = {{"undefined"},
                              {"float", F32},
                              {"uint8", U8},
                              {"int8", I8},
                              {"uint16", U16},
                              {"int16", I16},
                              {"int32", I32},
                              {"int64", I64},
                              {"string"},
                              {"bool", Bool},
                              {"float16", F16},
                              {"double", F64},
                              {"uint32", U32},
                              {"uint64", U64},
                              {"complex64", Complex64},
                              {"complex128", Complex128},
                              {"bfloat16", BF16}};

/// A bool must be exactly 0 or 1, and files have other values for true.
HostTensor normalizeBools(HostTensor tensor) {
  if (tensor.getElementType() != Bool)
    return tensor;
  HostTensor result(Bool, tensor.getShape());
  llvm::transform(tensor.getBytes(), result.getMutableData(), [](char byte) { return byte != 0; });
  return result;
}

/// Keeps the low bytes of each entry, as lists are often wider than their elements.
template <typename List>
llvm::Expected<HostTensor> readList(const List &list, ElementType type, ArrayRef<int64_t> shape,
                                    uint64_t size) {
  size_t width = getByteSize(getRealType(type));
  if (uint64_t(list.size()) != size / width)
    return makeError("{0} needs {1} values but has {2}", describe(type, shape), size / width,
                     list.size());
  HostTensor tensor(type, shape);
  for (auto [position, entry] : llvm::enumerate(list))
    std::memcpy(tensor.getMutableData() + position * width, &entry, width);
  return normalizeBools(tensor);
}

} // namespace

llvm::Expected<ElementType> decodeElementType(int64_t dataType) {
  if (const SmallType *small = findSmallType(dataType))
    return makeError("the element type {0} is not supported here", small->name);
  if (dataType < 0 || dataType >= std::ssize(dataTypes))
    return makeError("there is no element type number {0}", dataType);
  if (!dataTypes[dataType].type)
    return makeError("the element type {0} is not supported", dataTypes[dataType].name);
  return *dataTypes[dataType].type;
}

const SmallType *findSmallType(const TensorProto &tensor) {
  return findSmallType(tensor.data_type());
}

const SmallType *findSmallType(const SparseTensorProto &tensor) {
  return findSmallType(tensor.values());
}

llvm::Expected<std::shared_ptr<llvm::MemoryBuffer>> TensorReader::mapFile(StringRef location) {
  namespace path = llvm::sys::path;
  if (!modelPath)
    return makeError("its data is in another file, which only a model's tensors may be");
  StringRef folder = path::has_parent_path(*modelPath) ? path::parent_path(*modelPath) : ".";
  llvm::SmallString<256> relative(location), file(folder);
  path::remove_dots(relative, /*remove_dot_dot=*/true);
  if (relative.empty() || location.contains('\0') || path::has_root_path(relative) ||
      *path::begin(relative) == "..")
    return makeError("its data file \"{0}\" is not inside the model's folder", location);
  if (auto found = files.find(relative); found != files.end())
    return found->second;
  path::append(file, relative);

  // A link may lead elsewhere only within the folder where the model itself really is, which is
  // how download caches are laid out.
  llvm::SmallString<256> realFile, realFolder;
  if (std::error_code code = llvm::sys::fs::real_path(file, realFile))
    return makeError("cannot read its data file {0}: {1}; it must be kept beside the model", file,
                     code.message());
  auto liesIn = [&](StringRef parent) {
    return realFile.starts_with(parent) && (path::is_separator(parent.back()) ||
                                            path::is_separator(realFile.c_str()[parent.size()]));
  };
  bool isInside = !llvm::sys::fs::real_path(folder, realFolder) && liesIn(realFolder);
  if (!isInside &&
      (llvm::sys::fs::real_path(*modelPath, realFolder) || !liesIn(path::parent_path(realFolder))))
    return makeError("its data file \"{0}\" is a link that leaves the model's folder", location);
  if (!llvm::sys::fs::is_regular_file(realFile))
    return makeError("its data file {0} is not a regular file", file);
  auto buffer =
      llvm::MemoryBuffer::getFile(realFile, /*IsText=*/false, /*RequiresNullTerminator=*/false);
  if (!buffer)
    return makeError("cannot read its data file {0}: {1}", file, buffer.getError().message());
  if (std::optional<std::string> standIn = explainStandIn((*buffer)->getBuffer()))
    return makeError("its data file {0}: {1}", file, *standIn);
  budget->addFile((*buffer)->getBufferSize());
  return files[relative] = std::move(*buffer);
}

llvm::Expected<HostTensor> TensorReader::readExternal(const TensorProto &tensor, ElementType type,
                                                      ArrayRef<int64_t> shape, uint64_t size) {
  StringRef location;
  uint64_t offset = 0, length = size;
  for (const StringStringEntryProto &entry : tensor.external_data()) {
    if (entry.key() == "location")
      location = entry.value();
    else if ((entry.key() == "offset" && !llvm::to_integer(entry.value(), offset, 10)) ||
             (entry.key() == "length" && !llvm::to_integer(entry.value(), length, 10)))
      return makeError("the {0} of its data, \"{1}\", is not a size", entry.key(), entry.value());
  }
  if (length != size)
    return makeError("{0} needs {1} bytes but has {2}", describe(type, shape), size, length);
  llvm::Expected<std::shared_ptr<llvm::MemoryBuffer>> file = mapFile(location);
  if (!file)
    return file.takeError();
  StringRef bytes = (*file)->getBuffer();
  if (offset > bytes.size() || size > bytes.size() - offset)
    return makeError("it needs {0} bytes from offset {1}, but \"{2}\" has only {3}; the file may "
                     "be truncated",
                     size, offset, location, bytes.size());
  return normalizeBools(HostTensor(type, shape, bytes.data() + offset, *file));
}

llvm::Expected<HostTensor> TensorReader::read(const TensorProto &tensor) {
  ElementType type{};
  uint64_t size = 0;
  SmallVector<int64_t> shape(tensor.dims().begin(), tensor.dims().end());
  if (const SmallType *small = findSmallType(tensor))
    return readSmall(tensor, *small, shape);
  if (llvm::Error error = decodeElementType(tensor.data_type()).moveInto(type))
    return error;
  if (llvm::Error error = checkShape(type, shape).moveInto(size))
    return error;
  return readElements(tensor, type, shape, size);
}

llvm::Expected<HostTensor> TensorReader::readSmall(const TensorProto &tensor,
                                                   const SmallType &small,
                                                   ArrayRef<int64_t> shape) {
  uint64_t count = 0;
  if (llvm::Error error = checkShape(small.getStoredType(), shape).moveInto(count))
    return error;
  // The elements are a stream of bits, low ones first. Only a list of 6-bit ones is not packed.
  uint64_t stride = small.bits == 6 && !tensor.int32_data().empty() ? 8 : small.bits;
  uint64_t size = llvm::divideCeil(count * stride, 8);
  HostTensor packed;
  if (llvm::Error error = readElements(tensor, U8, int64_t(size), size).moveInto(packed))
    return makeError("as the bytes of {0}{1}, {2}", small.name, toString(toShape(shape)),
                     llvm::toString(std::move(error)));
  if (small.bits == 8)
    return packed.reshape(shape);
  HostTensor elements(small.getStoredType(), shape);
  const auto *bytes = packed.getData<uint8_t>();
  for (uint64_t position : llvm::seq(count)) {
    uint64_t first = position * stride, last = first + small.bits - 1;
    unsigned field = ((bytes[first / 8] | bytes[last / 8] << 8) >> first % 8) &
                     llvm::maskTrailingOnes<unsigned>(small.bits);
    elements.getMutableData()[position] =
        char(small.kind == SmallType::Signed ? llvm::SignExtend32(field, small.bits) : int(field));
  }
  return elements;
}

llvm::Expected<HostTensor> TensorReader::readElements(const TensorProto &tensor, ElementType type,
                                                      ArrayRef<int64_t> shape, uint64_t size) {
  if (tensor.data_location() == 1)
    return readExternal(tensor, type, shape, size);

  if (!tensor.raw_data().empty())
    (*movedBytes)[&tensor].reset(const_cast<TensorProto &>(tensor).release_raw_data());
  if (std::shared_ptr<std::string> bytes = movedBytes->lookup(&tensor)) {
    if (bytes->size() != size)
      return makeError("{0} needs {1} bytes but has {2}", describe(type, shape), size,
                       bytes->size());
    return normalizeBools(HostTensor(type, shape, bytes->data(), bytes));
  }
  switch (getRealType(type)) {
  case F32:
    return readList(tensor.float_data(), type, shape, size);
  case F64:
    return readList(tensor.double_data(), type, shape, size);
  case I64:
    return readList(tensor.int64_data(), type, shape, size);
  case U32:
  case U64:
    return readList(tensor.uint64_data(), type, shape, size);
  default:
    return readList(tensor.int32_data(), type, shape, size);
  }
}

llvm::Expected<HostTensor> TensorReader::read(const SparseTensorProto &tensor) {
  HostTensor values, indices;
  SmallVector<int64_t> shape(tensor.dims().begin(), tensor.dims().end());
  if (llvm::Error error = read(tensor.values()).moveInto(values))
    return error;
  if (llvm::Error error = read(tensor.indices()).moveInto(indices))
    return error;
  ElementType type = values.getElementType();
  size_t storedBytes = values.getBytes().size() + indices.getBytes().size();
  if (llvm::Error error = checkSparseShape(type, shape, storedBytes).takeError())
    return error;

  HostTensor dense(type, shape);
  SmallVector<int64_t> bounds = shape;
  if (indices.getShape().size() == 1)
    bounds = {dense.getElementCount()};
  if (indices.getElementCount() != values.getElementCount() * std::ssize(bounds))
    return makeError("{0} sparse values do not match the indices {1}", values.getElementCount(),
                     describe(indices.getElementType(), indices.getShape()));
  int64_t next = 0, width = getByteSize(type);
  for (int64_t value : llvm::seq(values.getElementCount())) {
    int64_t position = 0;
    for (int64_t bound : bounds) {
      int64_t index = indices.getInteger(next++);
      if (index < 0 || index >= bound)
        return makeError("the sparse index {0} lies outside {1}", index, describe(type, shape));
      position = position * bound + index;
    }
    std::memcpy(dense.getMutableData() + position * width, values.getData() + value * width, width);
  }
  return dense;
}

} // namespace onnx

llvm::Expected<HostTensor> parseOnnxTensor(StringRef bytes, std::string *name) {
  onnx::TensorProto tensor;
  if (bytes.size() > INT32_MAX || !tensor.ParseFromArray(bytes.data(), int(bytes.size())) ||
      !tensor.has_data_type())
    return makeError("it is truncated, damaged or of another format");
  if (name)
    *name = tensor.name();
  return onnx::TensorReader().read(tensor);
}

llvm::Expected<std::optional<TensorList>> parseOnnxList(StringRef bytes, std::string &name) {
  constexpr int32_t ofTensors = 1, ofSequences = 3;
  onnx::SequenceProto message;
  if (bytes.size() > INT32_MAX || !message.ParseFromArray(bytes.data(), int(bytes.size())) ||
      !message.has_elem_type() || !message.unknown_fields().empty())
    return std::nullopt;
  name = message.name();
  bool isOptionalSequence = message.elem_type() == ofSequences;
  const onnx::SequenceProto &list = isOptionalSequence && message.sequence_values_size() == 1
                                        ? message.sequence_values(0)
                                        : message;
  if (!list.sequence_values().empty() || !list.unknown_fields().empty())
    return makeError("a sequence may hold only tensors");
  TensorList result;
  result.isNone =
      &list == &message && list.elem_type() != ofTensors && list.tensor_values().empty();
  for (auto [position, tensor] : llvm::enumerate(list.tensor_values()))
    if (llvm::Error error =
            onnx::TensorReader().read(tensor).moveInto(result.tensors.emplace_back()))
      return makeError("tensor {0} of the sequence: {1}", position,
                       llvm::toString(std::move(error)));
  return result;
}

std::string serializeOnnxTensor(const HostTensor &tensor, StringRef name) {
  onnx::TensorProto message;
  message.set_name(name.str());
  message.mutable_dims()->Add(tensor.getShape().begin(), tensor.getShape().end());
  const auto *row =
      std::ranges::find(onnx::dataTypes, tensor.getElementType(), &onnx::DataType::type);
  message.set_data_type(int32_t(row - onnx::dataTypes));
  message.set_raw_data(tensor.getData(), tensor.getBytes().size());
  return message.SerializeAsString();
}

} // namespace tenon
