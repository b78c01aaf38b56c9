// WGSL lets a device give any value for a float that is, or comes from, an infinity or a NaN. So a
// WebGPU shader holds each f32 as its bits, and the device's floats see only finite numbers, or
// else their result is not used.
#pragma once

#include "compiler/dialect/Ops.h"

#include "mlir/IR/Builders.h"

namespace tenon::gpu {

/// From an f32 to its bits, and back. Either undoes the other.
Value toBits(mlir::ImplicitLocOpBuilder &builder, Value number);
Value fromBits(mlir::ImplicitLocOpBuilder &builder, Value bits);

/// The bits of a sum, a product, a minimum and the like. Null for other functions, and where the
/// operands and the result are sure to be finite.
Value applyToBits(mlir::ImplicitLocOpBuilder &builder, Function function, ValueRange operands);
/// The bits of `function` of `x`, given those of what its body computes where all is finite.
Value addLimits(mlir::ImplicitLocOpBuilder &builder, Function function, Value x, Value usual);
/// Makes the selections, comparisons and changes of sign in the bodies of functions work on bits.
void moveBits(FuncOp shader);

} // namespace tenon::gpu
