// The header of a .npy file is a Python dictionary; the elements follow it.
#include "compiler/harness/Npy.h"

#include "compiler/import/NumPyNames.h"
#include "compiler/import/StoredShapes.h"

#include "llvm/Support/EndianStream.h"

namespace tenon {
namespace {

constexpr StringRef magic = "\x93NUMPY";
constexpr size_t headerAlignment = 64;

/// The letter and size of NumPy's array protocol, such as "f4".
std::string getTypeCode(ElementType type) {
  char kind = type == ElementType::Bool   ? 'b'
              : type == ElementType::BF16 ? 'V'
              : isSigned(type)            ? 'i'
              : isUnsigned(type)          ? 'u'
              : isFloat(type)             ? 'f'
                                          : 'c';
  return kind + std::to_string(getByteSize(type));
}

llvm::Expected<ElementType> decodeType(StringRef description) {
  StringRef code = description.ltrim("<>|=");
  // NumPy writes only the codes, but other libraries write names too, which it reads.
  for (ElementType type : getAllElementTypes())
    if (code == getTypeCode(type) || code == getNumPyName(type))
      return type;
  if (code == "?")
    return ElementType::Bool;
  if (code == "O" || code == "O8")
    return makeError("the array holds pickled Python objects, as when a dictionary or lists of "
                     "unequal length are saved; save each tensor as an array of its own");
  char kind = code.empty() ? '\0' : code.front();
  StringRef what = kind == 'U' || kind == 'S'   ? "strings"
                   : kind == 'M' || kind == 'm' ? "dates or times"
                   : kind == 'f' || kind == 'c' ? "floats of another width"
                                                : "raw bytes";
  return makeError("the array holds {0} ('{1}'), but a tensor holds bools, integers, floats of 16 "
                   "to 64 bits or complex numbers; convert it with astype()",
                   what, description);
}

struct Header {
  StringRef type;
  std::optional<bool> isColumnMajor;
  std::optional<SmallVector<int64_t>> shape;
};

/// Reads `{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }`, with keys in any order.
class HeaderParser {
public:
  explicit HeaderParser(StringRef text) : text(text) {}

  std::optional<Header> parse() {
    if (!take("{"))
      return std::nullopt;
    while (!take("}")) {
      StringRef key = takeString();
      if (!take(":") || !takeValue(key))
        return std::nullopt;
      take(",");
    }
    bool isComplete = !header.type.empty() && header.isColumnMajor.has_value() && header.shape;
    return isComplete ? std::optional(header) : std::nullopt;
  }

private:
  bool take(StringRef token) { return (text = text.ltrim()).consume_front(token); }

  StringRef takeString() {
    take("u"); // as Python 2 wrote its Unicode strings
    StringRef value;
    for (StringRef quote : {"'", "\""})
      if (value.empty() && take(quote))
        std::tie(value, text) = text.split(quote);
    return value;
  }

  bool takeValue(StringRef key) {
    if (key == "descr")
      return !(header.type = takeString()).empty();
    if (key == "fortran_order")
      return header.isColumnMajor.emplace(take("True")) || take("False");
    if (key != "shape" || !take("("))
      return false;
    SmallVector<int64_t> &shape = header.shape.emplace();
    while (!take(")")) {
      if (text.consumeInteger(10, shape.emplace_back()) || shape.back() < 0)
        return false;
      take("L"); // as Python 2 wrote its long integers
      take(",");
    }
    return true;
  }

  StringRef text;
  Header header;
};

/// Copies column-major `bytes` into `tensor`.
void transposeInto(HostTensor &tensor, StringRef bytes) {
  ArrayRef<int64_t> shape = tensor.getShape();
  size_t size = getByteSize(tensor.getElementType());
  for (int64_t source : llvm::seq(tensor.getElementCount())) {
    int64_t target = 0, rest = source;
    for (int64_t extent : shape) {
      target = target * extent + rest % extent;
      rest /= extent;
    }
    llvm::copy(bytes.substr(source * size, size), tensor.getMutableData() + target * size);
  }
}

HostTensor decodeElements(const Header &header, ElementType type, StringRef bytes) {
  HostTensor tensor(type, *header.shape);
  llvm::MutableArrayRef<char> data(tensor.getMutableData(), bytes.size());
  if (*header.isColumnMajor)
    transposeInto(tensor, bytes);
  else
    llvm::copy(bytes, data.begin());
  size_t scalarSize = getByteSize(getRealType(type));
  if (header.type.starts_with(">"))
    for (char *scalar = data.begin(); scalar != data.end(); scalar += scalarSize)
      std::reverse(scalar, scalar + scalarSize);
  if (type == ElementType::Bool)
    for (char &value : data)
      value = char(value != 0);
  return tensor;
}

} // namespace

bool isNpy(StringRef contents) { return contents.starts_with(magic); }

llvm::Expected<HostTensor> readNpy(const llvm::MemoryBuffer &file) {
  StringRef rest = file.getBuffer().substr(magic.size());
  if (rest.size() < 6)
    return makeError("this .npy file is cut short in its header");
  unsigned version = uint8_t(rest[0]);
  if (version < 1 || version > 3)
    return makeError("this .npy file has version {0}; Tenon reads versions 1 to 3", version);
  size_t headerSize = version == 1 ? llvm::support::endian::read16le(rest.data() + 2)
                                   : llvm::support::endian::read32le(rest.data() + 2);
  rest = rest.drop_front(version == 1 ? 4 : 6);
  if (rest.size() < headerSize)
    return makeError("this .npy file is cut short in its header");
  StringRef text = rest.take_front(headerSize), bytes = rest.drop_front(headerSize);

  std::optional<Header> header = HeaderParser(text).parse();
  if (!header && text.contains("[("))
    return makeError("this is an array of records; save each field as an array of its own");
  if (!header)
    return makeError("the header of this .npy file is damaged");
  llvm::Expected<ElementType> type = decodeType(header->type);
  if (!type)
    return type.takeError();

  llvm::Expected<uint64_t> size = checkShape(*type, *header->shape);
  if (!size)
    return size.takeError();
  if (*size > bytes.size())
    return makeError("this .npy file is cut short: its {0} bytes of data do not fill {1}",
                     bytes.size(), describe(*type, *header->shape));
  return decodeElements(*header, *type, bytes.take_front(*size));
}

void writeNpy(const HostTensor &tensor, llvm::raw_ostream &stream) {
  ElementType type = tensor.getElementType();
  std::string header = "{'descr': '";
  header += (getByteSize(type) == 1 ? '|' : '<') + getTypeCode(type);
  header += "', 'fortran_order': False, 'shape': (";
  for (int64_t extent : tensor.getShape())
    header += std::to_string(extent) + ", ";
  header += ")}";
  size_t preamble = magic.size() + 4;
  header.resize(llvm::alignTo(preamble + header.size() + 1, headerAlignment) - preamble - 1, ' ');
  header += '\n';

  stream << magic << char(1) << char(0);
  llvm::support::endian::write<uint16_t>(stream, header.size(), llvm::endianness::little);
  stream << header;
  stream.write(tensor.getData(), tensor.getBytes().size());
}

} // namespace tenon
