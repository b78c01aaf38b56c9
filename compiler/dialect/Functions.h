// The scalar functions that ops apply: elementwise ones (see Functions.def) and reductions.
#pragma once

#include "compiler/dialect/ElementType.h"

namespace tenon {

enum class Function : uint8_t {
#define FUNCTION(name, ...) name,
#include "compiler/dialect/Functions.def"
};

struct FunctionInfo {
  /// The result type, from that of the last operand.
  enum Result : uint8_t { Same, Bool, Real, Complex, Given };

  Function function;
  llvm::StringLiteral name;
  unsigned operandCount;
  unsigned acceptedTypes;
  Result result;
  unsigned cost;

  bool accepts(ElementType type) const { return acceptedTypes >> unsigned(type) & 1; }
};

llvm::ArrayRef<FunctionInfo> getAllFunctions();
inline const FunctionInfo &getInfo(Function f) { return getAllFunctions()[unsigned(f)]; }
std::optional<Function> parseFunction(llvm::StringRef name);

/// Whether a reduction can combine elements with `function`. Over no elements add gives 0, mul 1,
/// and min and max the type's highest and lowest value, which is infinite for floats.
inline bool isReduction(Function function) {
  return function == Function::Add || function == Function::Mul || function == Function::Min ||
         function == Function::Max;
}

} // namespace tenon
