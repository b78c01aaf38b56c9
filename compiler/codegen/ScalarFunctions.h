// The body of each elementwise function, on vectors of any number of lanes. Complex numbers have
// been expanded into real ones by the time these are used.
#pragma once

#include "compiler/dialect/Ops.h"
#include "compiler/target/Target.h"

#include "mlir/IR/Builders.h"

namespace tenon {

/// The scalar type that holds `type` in memory: i8 for bool, i16 for f16 and bf16.
mlir::Type getMemoryType(mlir::MLIRContext *context, ElementType type);
/// The scalar type that holds `type` in registers: i1 for bool, f32 for f16 and bf16.
mlir::Type getRegisterType(mlir::MLIRContext *context, ElementType type);

/// Convert a vector between the two. Any byte but 0 is true; f16 and bf16 round to nearest even.
Value emitFromMemory(mlir::ImplicitLocOpBuilder &builder, const Target &target, Value vector,
                     ElementType type);
Value emitToMemory(mlir::ImplicitLocOpBuilder &builder, const Target &target, Value vector,
                   ElementType type);

/// Applies `function` to vectors of register types that have the same number of lanes.
/// `operandType` is the element type of the last operand. A lane's result depends on that lane
/// alone and not on the number of lanes, and no value in any lane can trap.
Value emitFunction(mlir::ImplicitLocOpBuilder &builder, const Target &target, Function function,
                   ValueRange operands, ElementType operandType, ElementType resultType);

} // namespace tenon
