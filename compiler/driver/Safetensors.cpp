// Nothing in a header is trusted. As the format demands, the tensors must tile the data exactly.
#include "compiler/driver/Safetensors.h"

#include "compiler/dialect/Ops.h"
#include "compiler/dialect/ShapeRules.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/EndianStream.h"
#include "llvm/Support/JSON.h"

namespace tenon {
namespace {

namespace json = llvm::json;

constexpr StringRef metadataKey = "__metadata__";
constexpr size_t prefixSize = 8;
/// The format's own limit.
constexpr uint64_t maxHeaderSize = 100'000'000;

/// In the order of ElementType. The format has no complex128.
constexpr StringRef typeNames[] = {"BOOL", "I8",  "I16", "I32",  "I64", "U8",  "U16",
                                   "U32",  "U64", "F16", "BF16", "F32", "F64", "C64"};
static_assert(std::size(typeNames) == size_t(ElementType::Complex128));

struct Description {
  std::string name, type;
  std::vector<int64_t> shape, offsets;
};

/// LLVM's parser recurses without a limit.
bool isNestedDeeply(StringRef text) {
  constexpr int maxDepth = 16;
  int depth = 0;
  bool isInString = false;
  for (size_t position = 0; position < text.size() && depth <= maxDepth; ++position) {
    char next = text[position];
    if (next == '"')
      isInString = !isInString;
    else if (isInString)
      position += next == '\\';
    else
      depth += int(next == '[' || next == '{') - int(next == ']' || next == '}');
  }
  return depth > maxDepth;
}

llvm::Expected<Description> describe(StringRef name, const json::Value &value) {
  Description tensor{name.str()};
  json::Path::Root root;
  json::ObjectMapper fields(value, root);
  if (fields && fields.map("dtype", tensor.type) && fields.map("shape", tensor.shape) &&
      fields.map("data_offsets", tensor.offsets) && tensor.offsets.size() == 2)
    return tensor;
  return makeError("the header is damaged: \"{0}\" needs a dtype, a shape and two data_offsets",
                   name);
}

llvm::Expected<HostTensor> readTensor(const Description &tensor, ElementType type, StringRef bytes,
                                      const std::shared_ptr<const void> &owner) {
  if (countBytes(type, tensor.shape) != std::ssize(bytes))
    return makeError("the header is damaged: \"{0}\" has {1} bytes, which do not suit its type and "
                     "shape",
                     tensor.name, bytes.size());
  if (type != ElementType::Bool)
    return HostTensor(type, tensor.shape, bytes.data(), owner);
  HostTensor flags(type, tensor.shape);
  llvm::transform(bytes, flags.getMutableData(), [](char byte) { return char(byte != 0); });
  return flags;
}

} // namespace

bool Safetensors::is(StringRef bytes) {
  // No header has a length that fills the prefix, which tells the file from text.
  return bytes.size() > prefixSize && bytes[prefixSize] == '{' && bytes[prefixSize - 1] == '\0';
}

llvm::Expected<Safetensors> Safetensors::read(StringRef bytes,
                                              const std::shared_ptr<const void> &owner) {
  if (!is(bytes))
    return makeError("this is not a safetensors file");
  uint64_t headerSize = llvm::support::endian::read64le(bytes.data());
  if (headerSize > std::min<uint64_t>(maxHeaderSize, bytes.size() - prefixSize))
    return makeError("the file is damaged or cut short, within its header");
  StringRef text = bytes.substr(prefixSize, headerSize),
            data = bytes.substr(prefixSize + headerSize);
  if (isNestedDeeply(text))
    return makeError("the header is damaged: it is nested too deeply");
  llvm::Expected<json::Value> header = json::parse(text);
  if (!header)
    return makeError("the header is damaged: {0}", llvm::toString(header.takeError()));

  Safetensors file;
  std::vector<Description> tensors;
  for (const auto &[key, value] : *header->getAsObject()) {
    if (StringRef(key) != metadataKey) {
      if (llvm::Error error = describe(key, value).moveInto(tensors.emplace_back()))
        return error;
    } else if (json::Path::Root root; !value.getAsNull() && !fromJSON(value, file.metadata, root)) {
      return makeError("the header is damaged: its metadata must be strings");
    }
  }
  llvm::sort(tensors, [](const Description &a, const Description &b) {
    return std::tie(a.offsets, a.name) < std::tie(b.offsets, b.name);
  });
  int64_t end = 0;
  for (const Description &tensor : tensors) {
    if (tensor.offsets[0] != end || tensor.offsets[1] < end)
      return makeError("the header is damaged: \"{0}\" does not start where the tensor before it "
                       "ends",
                       tensor.name);
    end = tensor.offsets[1];
    if (end > std::ssize(data))
      return makeError("the file is cut short, within \"{0}\"", tensor.name);
    const StringRef *type = llvm::find(typeNames, tensor.type);
    if (type == std::end(typeNames))
      file.unreadable[tensor.name] = tensor.type;
    else if (llvm::Error error = readTensor(tensor, ElementType(type - typeNames),
                                            data.slice(tensor.offsets[0], end), owner)
                                     .moveInto(file.tensors[tensor.name]))
      return error;
  }
  if (end != std::ssize(data))
    return makeError("the file is damaged: {0} bytes follow its last tensor", data.size() - end);
  return file;
}

llvm::Error Safetensors::write(llvm::raw_ostream &stream) const {
  for (const auto &[name, tensor] : tensors) {
    if (!json::isUTF8(name) || name == metadataKey)
      return makeError("a safetensors file cannot have a tensor named \"{0}\"", name);
    if (tensor.getElementType() == ElementType::Complex128)
      return makeError("\"{0}\" is complex128, which safetensors has no type for", name);
  }
  for (const auto &[key, value] : metadata)
    if (!json::isUTF8(key) || !json::isUTF8(value))
      return makeError("a safetensors file cannot have the name \"{0}\"", key);
  // With the widest types first, every tensor is aligned.
  auto order = llvm::to_vector(llvm::make_pointer_range(tensors));
  llvm::sort(order, [](auto *a, auto *b) {
    unsigned first = getByteSize(a->second.getElementType()),
             second = getByteSize(b->second.getElementType());
    return first != second ? first > second : a->first < b->first;
  });

  json::Object texts, header;
  for (const auto &[key, value] : metadata)
    texts[key] = value;
  header[metadataKey] = std::move(texts);
  int64_t end = 0;
  for (const auto &[name, tensor] : llvm::make_pointee_range(order)) {
    int64_t start = std::exchange(end, end + std::ssize(tensor.getBytes()));
    header[name] = json::Object{{"dtype", typeNames[size_t(tensor.getElementType())]},
                                {"shape", json::Array(tensor.getShape())},
                                {"data_offsets", json::Array{start, end}}};
  }
  std::string text = llvm::formatv("{0}", json::Value(std::move(header)));
  text.resize(llvm::alignTo(text.size(), prefixSize), ' ');
  llvm::support::endian::write<uint64_t>(stream, text.size(), llvm::endianness::little);
  stream << text;
  for (const auto *entry : order)
    stream << llvm::toStringRef(entry->second.getBytes());
  return llvm::Error::success();
}

} // namespace tenon
