// The table of element types.
#include "compiler/dialect/ElementType.h"

#include "llvm/ADT/STLExtras.h"

namespace tenon {
namespace {

using enum ElementType;

constexpr ElementType allTypes[] = {Bool, I8,  I16,  I32, I64, U8,        U16,       U32,
                                    U64,  F16, BF16, F32, F64, Complex64, Complex128};

constexpr struct {
  llvm::StringLiteral name;
  unsigned byteSize;
} rows[] = {{"bool", 1}, {"i8", 1},  {"i16", 2}, {"i32", 4},       {"i64", 8},
            {"u8", 1},   {"u16", 2}, {"u32", 4}, {"u64", 8},       {"f16", 2},
            {"bf16", 2}, {"f32", 4}, {"f64", 8}, {"complex64", 8}, {"complex128", 16}};

} // namespace

llvm::ArrayRef<ElementType> getAllElementTypes() { return allTypes; }
llvm::StringRef getName(ElementType type) { return rows[unsigned(type)].name; }
unsigned getByteSize(ElementType type) { return rows[unsigned(type)].byteSize; }

std::optional<ElementType> parseElementType(llvm::StringRef name) {
  for (ElementType type : allTypes)
    if (getName(type) == name)
      return type;
  return std::nullopt;
}

ElementType getRealType(ElementType type) {
  return type == Complex64 ? F32 : type == Complex128 ? F64 : type;
}

ElementType getComputeType(ElementType type) { return type == F16 || type == BF16 ? F32 : type; }

ElementType promote(ElementType a, ElementType b) {
  auto [low, high] = std::minmax(a, b);
  if (low == F64 && high == Complex64)
    return Complex128;
  if (low == F16 && high == BF16)
    return F32;
  if (isSigned(low) && isUnsigned(high))
    return std::max(low, high == U8 ? I16 : high == U16 ? I32 : I64);
  return high;
}

} // namespace tenon
