// The constants of scalar programs, as every device holds them in registers.
#pragma once

#include "compiler/codegen/ScalarFunctions.h"

#include <cmath>

namespace tenon {

/// `bits` are an integer, or those of a double.
inline mlir::TypedAttr getRegisterConstant(mlir::MLIRContext *context, ElementType type,
                                           uint64_t bits) {
  mlir::Type scalar = getRegisterType(context, type);
  if (isFloat(type))
    return mlir::FloatAttr::get(scalar, llvm::bit_cast<double>(bits));
  return mlir::IntegerAttr::get(scalar,
                                llvm::APInt(64, bits).trunc(scalar.getIntOrFloatBitWidth()));
}

/// Such bits for the neutral element of a reduction.
inline uint64_t getIdentityBits(Function function, ElementType type) {
  if (isFloat(type))
    return llvm::bit_cast<uint64_t>(function == Function::Min   ? HUGE_VAL
                                    : function == Function::Max ? -HUGE_VAL
                                                                : function == Function::Mul);
  uint64_t lowest = isSigned(type) ? uint64_t(1) << (getByteSize(type) * 8 - 1) : 0;
  return function == Function::Min   ? ~lowest
         : function == Function::Max ? lowest
                                     : function == Function::Mul;
}

} // namespace tenon
