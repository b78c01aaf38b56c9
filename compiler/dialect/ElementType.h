// The types of tensor elements, and how mixed operands promote.
#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

#include <optional>

namespace tenon {

/// The values are those of the runtime's tenon_dtype. A bool is one byte, 0 or 1.
enum class ElementType : uint8_t {
  Bool,
  I8,
  I16,
  I32,
  I64,
  U8,
  U16,
  U32,
  U64,
  F16,
  BF16,
  F32,
  F64,
  Complex64,
  Complex128
};

llvm::ArrayRef<ElementType> getAllElementTypes();
/// "bool", "i8", ..., "bf16", "f32", "complex64"
llvm::StringRef getName(ElementType type);
std::optional<ElementType> parseElementType(llvm::StringRef name);
unsigned getByteSize(ElementType type);

inline bool isSigned(ElementType t) { return t >= ElementType::I8 && t <= ElementType::I64; }
inline bool isUnsigned(ElementType t) { return t >= ElementType::U8 && t <= ElementType::U64; }
/// Bool is not an integer, and a complex number is not a float.
inline bool isInteger(ElementType t) { return isSigned(t) || isUnsigned(t); }
inline bool isFloat(ElementType t) { return t >= ElementType::F16 && t <= ElementType::F64; }
inline bool isComplex(ElementType t) { return t >= ElementType::Complex64; }

/// The type of a complex number's parts; any other type itself.
ElementType getRealType(ElementType type);
/// The type that arithmetic is done in: f32 for f16 and bf16, otherwise the type itself.
ElementType getComputeType(ElementType type);
/// The common type of mixed operands, as torch.promote_types has it. Where that has no answer, a
/// signed and an unsigned integer meet in the signed type that holds both, or else in i64.
ElementType promote(ElementType a, ElementType b);

} // namespace tenon
