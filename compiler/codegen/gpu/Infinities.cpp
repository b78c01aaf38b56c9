// Keeps infinities and NaN away from a WebGPU device's floats. WgslFloats.cpp has what this calls.
#include "compiler/codegen/gpu/Infinities.h"

#include "compiler/codegen/gpu/ShaderOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

#include <limits>
#include <numbers>

namespace tenon::gpu {
namespace {

namespace arith = mlir::arith;
namespace math = mlir::math;
using Builder = mlir::ImplicitLocOpBuilder;
using enum Function;

constexpr float infinity = std::numeric_limits<float>::infinity(),
                notANumber = std::numeric_limits<float>::quiet_NaN(),
                tiny = std::numeric_limits<float>::denorm_min(),
                rightAngle = std::numbers::pi_v<float> / 2;
/// The least numbers whose exp and cosh overflow.
constexpr float expOverflow = 0x1.62e430p6F, coshOverflow = 0x1.65a9fap6F;
constexpr uint32_t signBit = 1U << 31;

/// A function is `below` up to `low`, and `above` from `high` on. Later rows prevail.
struct Limits {
  Function function;
  float low, below, high, above;
};

// clang-format off
constexpr Limits limits[] = {
    {Exp,     -infinity,      0,           expOverflow,  infinity},
    {Expm1,   -infinity,      -1,          expOverflow,  infinity},
    {Sinh,    -coshOverflow,  -infinity,   coshOverflow, infinity},
    {Cosh,    -coshOverflow,  infinity,    coshOverflow, infinity},
    {Sigmoid, -104,           0,           infinity,     1},
    {Tanh,    -infinity,      -1,          infinity,     1},
    {Erf,     -infinity,      -1,          infinity,     1},
    {Atan,    -infinity,      -rightAngle, infinity,     rightAngle},
    {Sqrt,    -tiny,          notANumber,  infinity,     infinity},
    {Log,     0,              -infinity,   infinity,     infinity},
    {Log,     -tiny,          notANumber,  infinity,     infinity},
    {Log1p,   -1,             -infinity,   infinity,     infinity},
    {Log1p,   -0x1.000002p0F, notANumber,  infinity,     infinity},
    {Floor,   -infinity,      -infinity,   infinity,     infinity},
    {Ceil,    -infinity,      -infinity,   infinity,     infinity},
    {Round,   -infinity,      -infinity,   infinity,     infinity},
    {Trunc,   -infinity,      -infinity,   infinity,     infinity},
};
// clang-format on

Value getWord(Builder &builder, uint32_t word) {
  return arith::ConstantOp::create(builder, builder.getI32IntegerAttr(int32_t(word)));
}

Value call(Builder &builder, mlir::Type type, StringRef name, ValueRange arguments) {
  return CallOp::create(builder, type, (name + "_f32").str(), arguments);
}

Value reinterpret(Builder &builder, mlir::Type type, Value value) {
  auto cast = value.getDefiningOp<arith::BitcastOp>();
  return cast ? cast.getIn() : builder.createOrFold<arith::BitcastOp>(type, value);
}

/// Whether `bits` are those of a converted word, or of a constant that is no larger.
bool isModest(Value bits) {
  if (llvm::APInt word; mlir::matchPattern(bits, mlir::m_ConstantInt(&word)))
    return std::abs(word.bitsToFloat()) <= 0x1p32F;
  auto cast = bits.getDefiningOp<arith::BitcastOp>();
  Operation *source = cast ? cast.getIn().getDefiningOp() : nullptr;
  return llvm::isa_and_present<arith::SIToFPOp, arith::UIToFPOp>(source) &&
         source->getOperand(0).getType().getIntOrFloatBitWidth() <= 32;
}

/// Whether `value` is an f32 that the device has not computed, and that may not be finite.
bool isUnchecked(Value value) {
  if (!value.getType().isF32())
    return false;
  llvm::APFloat number(0.F);
  return mlir::matchPattern(value, mlir::m_ConstantFloat(&number))
             ? !number.isFinite()
             : bool(value.getDefiningOp<arith::BitcastOp>());
}

/// The result of `op` from the bits of its operands, or null if it does arithmetic.
Value rewrite(Builder &builder, Operation *op) {
  auto bits = [&](unsigned position) { return toBits(builder, op->getOperand(position)); };
  auto keep = [&](unsigned position, uint32_t mask) {
    Value word = bits(position);
    return builder.createOrFold<arith::AndIOp>(word, getWord(builder, mask));
  };
  if (isa<arith::BitcastOp>(op))
    return bits(0);
  if (isa<math::AbsFOp>(op))
    return fromBits(builder, keep(0, ~signBit));
  if (isa<arith::NegFOp>(op)) {
    Value word = bits(0);
    return fromBits(builder, builder.createOrFold<arith::XOrIOp>(word, getWord(builder, signBit)));
  }
  if (isa<math::CopySignOp>(op)) {
    Value magnitude = keep(0, ~signBit);
    return fromBits(builder, builder.createOrFold<arith::OrIOp>(magnitude, keep(1, signBit)));
  }
  if (isa<arith::SelectOp>(op)) {
    Value then = bits(1);
    return fromBits(builder,
                    builder.createOrFold<arith::SelectOp>(op->getOperand(0), then, bits(2)));
  }
  auto test = dyn_cast<arith::CmpFOp>(op);
  if (!test)
    return {};
  return call(builder, builder.getI1Type(), stringifyEnum(test.getPredicate()), {bits(0), bits(1)});
}

} // namespace

Value toBits(Builder &builder, Value number) {
  return reinterpret(builder, builder.getI32Type(), number);
}

Value fromBits(Builder &builder, Value bits) {
  return reinterpret(builder, builder.getF32Type(), bits);
}

Value applyToBits(Builder &builder, Function function, ValueRange operands) {
  if (!llvm::is_contained({Add, Sub, Mul, Div, Min, Max}, function) ||
      (function != Div && llvm::all_of(operands, isModest)))
    return {};
  return call(builder, builder.getI32Type(), getInfo(function).name, operands);
}

Value addLimits(Builder &builder, Function function, Value x, Value usual) {
  for (const Limits &row : limits) {
    if (row.function != function)
      continue;
    SmallVector<Value> arguments{x, usual};
    for (float number : {row.low, row.below, row.high, row.above})
      arguments.push_back(getWord(builder, llvm::bit_cast<uint32_t>(number)));
    usual = call(builder, builder.getI32Type(), "limit", arguments);
  }
  return usual;
}

void moveBits(FuncOp shader) {
  Builder builder(shader.getLoc(), shader.getContext());
  shader.walk([&](Operation *op) {
    if (llvm::none_of(op->getOperands(), isUnchecked))
      return;
    builder.setInsertionPoint(op);
    if (Value result = rewrite(builder, op))
      op->getResult(0).replaceAllUsesWith(result);
  });
}

} // namespace tenon::gpu
