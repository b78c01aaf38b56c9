// The rounded high halves of products, with which quantized models rescale their sums.
#include "compiler/codegen/math/Math.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace tenon::scalar {
namespace {

namespace vector = mlir::vector;

/// x86 multiplies the even lanes of a vector into 64 bits where they lie, so two such products and
/// a blend take no shuffles across lanes.
Lanes multiplyEvenAndOdd(Lanes x, Lanes y, mlir::VectorType type) {
  mlir::ImplicitLocOpBuilder &builder = *x.builder;
  int64_t count = type.getNumElements();
  auto pairs = mlir::VectorType::get(count / 2, builder.getI64Type());
  auto multiply = [&](int64_t parity) {
    llvm::SmallVector<int64_t> picks;
    for (int64_t lane : llvm::seq(count))
      picks.push_back(lane - lane % 2 + parity);
    auto widen = [&](Lanes factor) {
      mlir::Value moved =
          parity == 0 ? factor.value
                      : vector::ShuffleOp::create(builder, factor.value, factor.value, picks);
      return (x.emit<vector::BitCastOp>(pairs, moved) << 32) >> 32;
    };
    Lanes left = widen(x);
    return left * widen(y) + (int64_t(1) << 30);
  };
  Lanes even = x.emit<vector::BitCastOp>(type, (multiply(0).asUnsigned() >> 31).value);
  Lanes odd = x.emit<vector::BitCastOp>(type, (multiply(1) << 1).value);
  llvm::SmallVector<int64_t> picks;
  for (int64_t lane : llvm::seq(count))
    picks.push_back(lane + lane % 2 * count);
  return x.with(vector::ShuffleOp::create(builder, even.value, odd.value, picks));
}

/// Of two i32, from four products of their halves. No sum here overflows.
Lanes multiplyByHalves(Lanes x, Lanes y) {
  Lanes xLow = x & 0xffff, xHigh = x >> 16, yLow = y & 0xffff, yHigh = y >> 16;
  Lanes carry = ((xLow * yLow).asUnsigned() >> 16).asSigned();
  Lanes first = xHigh * yLow + carry + 0x8000;
  Lanes cross = xLow * yHigh;
  Lanes second = cross + (first & 0xffff);
  Lanes top = xHigh * yHigh;
  top = top + (first >> 16);
  return top + (second >> 16);
}

/// (x * y + 2^(shift - 1)) >> shift
Lanes multiplyAndShift(Lanes x, Lanes y, unsigned shift) {
  unsigned width = x.getWidth();
  Lanes left = x.toInteger(2 * width, x.isUnsigned);
  Lanes exact = left * y.toInteger(2 * width, x.isUnsigned);
  Lanes half = exact.splatInteger(1) << (shift - 1);
  return ((exact + half) >> shift).toInteger(width, x.isUnsigned);
}

/// Whether one of Helium's instructions takes `x` as it is.
bool isHeliumVector(Lanes x) {
  auto type = llvm::dyn_cast<mlir::VectorType>(x.value.getType());
  return x.target->has(Instruction::VectorSums) && type && type.getNumElements() == 4 &&
         x.getWidth() == 32 && !x.isUnsigned;
}

Lanes callHelium(llvm::StringRef name, Lanes x, mlir::ValueRange operands) {
  mlir::ImplicitLocOpBuilder &builder = *x.builder;
  return x.with(mlir::LLVM::CallIntrinsicOp::create(builder, x.value.getType(),
                                                    builder.getStringAttr("llvm.arm.mve." + name),
                                                    operands)
                    .getResult(0));
}

} // namespace

Lanes multiplyHigh(Lanes x, Lanes y) {
  if (isHeliumVector(x)) {
    mlir::Value isUnsigned = mlir::arith::ConstantIntOp::create(*x.builder, 0, 32);
    return callHelium("vrmulh", x, {x.value, y.value, isUnsigned});
  }
  // It has only the low half of a product, and its library is slow at the rest.
  if (x.getWidth() == 32 && !x.isUnsigned && isThumb1(x.target->triple))
    return multiplyByHalves(x, y);
  return multiplyAndShift(x, y, x.getWidth());
}

Lanes multiplyFixed(Lanes x, Lanes y) {
  unsigned width = x.getWidth();
  if (auto type = llvm::dyn_cast<mlir::VectorType>(x.value.getType());
      type && type.getNumElements() % 4 == 0 && width == 32 && !x.isUnsigned &&
      x.target->triple.isX86())
    return multiplyEvenAndOdd(x, y, type);
  // That instruction saturates for the one product that wraps here.
  if (isHeliumVector(x)) {
    Lanes product = callHelium("vqrdmulh", x, {x.value, y.value}), isLowest = y == INT32_MIN;
    return select(isLowest, -x, product);
  }
  return multiplyAndShift(x, y, width - 1);
}

} // namespace tenon::scalar
