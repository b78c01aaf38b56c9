// The table of elementwise functions.
#include "compiler/dialect/Functions.h"

namespace tenon {
namespace {

constexpr unsigned typeRange(ElementType first, ElementType last) {
  return (2U << unsigned(last)) - (1U << unsigned(first));
}

enum TypeSet : uint16_t {
  Any = typeRange(ElementType::Bool, ElementType::Complex128),
  Ordered = typeRange(ElementType::Bool, ElementType::F64),
  Bits = typeRange(ElementType::Bool, ElementType::U64),
  Numbers = typeRange(ElementType::I8, ElementType::Complex128),
  Reals = typeRange(ElementType::I8, ElementType::F64),
  Integers = typeRange(ElementType::I8, ElementType::U64),
  Inexact = typeRange(ElementType::F16, ElementType::Complex128),
  Floats = typeRange(ElementType::F16, ElementType::F64),
  WideFloats = typeRange(ElementType::F32, ElementType::F64),
  Complexes = typeRange(ElementType::Complex64, ElementType::Complex128),
};

constexpr FunctionInfo functions[] = {
#define FUNCTION(name, mnemonic, operands, types, result, cost)                                    \
  {Function::name, mnemonic, operands, types, FunctionInfo::result, cost},
#include "compiler/dialect/Functions.def"
};

} // namespace

llvm::ArrayRef<FunctionInfo> getAllFunctions() { return functions; }

std::optional<Function> parseFunction(llvm::StringRef name) {
  for (const FunctionInfo &info : functions)
    if (info.name == name)
      return info.function;
  return std::nullopt;
}

} // namespace tenon
