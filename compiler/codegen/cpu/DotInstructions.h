// The instructions that multiply several narrow numbers in each 32-bit lane and add them up.
#pragma once

#include "compiler/codegen/Target.h"

#include "mlir/IR/Builders.h"

namespace tenon {

/// Factors are vectors of i32 that hold the narrow numbers, the first in the lowest bits. Vectors
/// may be wider than the target's.
class DotInstructions {
public:
  using Value = mlir::Value;

  DotInstructions(mlir::ImplicitLocOpBuilder &builder, const Target &target)
      : builder(builder), target(target) {}

  /// sums + four products of a u8 in `a` and an i8 in `b`, wrapping: VPDPBUSD.
  Value addUnsignedByteProducts(Value sums, Value a, Value b);
  /// sums + four products of i8, wrapping: SDOT.
  Value addSignedByteProducts(Value sums, Value a, Value b);
  /// f32 sums + two products of bf16: VDPBF16PS or BFDOT.
  Value addBf16Products(Value sums, Value a, Value b);
  /// The sum of two products of i16: PMADDWD.
  Value multiplyPairs(Value a, Value b);
  /// In each half of a lane, the sum of two products of a u8 and an i8, saturating: PMADDUBSW.
  Value multiplyBytePairs(Value a, Value b);

  /// The sum of each lane's two i16.
  Value addHalves(Value x);
  /// `x`, computed before anything that is loaded after this point.
  Value pin(Value x);
  /// The same bits as a vector of another element type.
  Value reinterpret(Value vector, mlir::Type element);
  /// The first or second bf16 of each lane, as f32.
  Value getBf16(Value x, unsigned position);

private:
  /// Calls the intrinsic that `getName` gives for a width in bits, on pieces of the operands that
  /// fit a register.
  Value call(llvm::function_ref<std::string(unsigned bits)> getName, mlir::Type resultElement,
             mlir::ValueRange operands);
  Value emulateByteProducts(Value sums, Value a, Value b, bool isUnsigned);

  mlir::ImplicitLocOpBuilder &builder;
  const Target &target;
};

} // namespace tenon
