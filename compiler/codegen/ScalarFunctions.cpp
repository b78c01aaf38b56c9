// Picks the body of each elementwise function. The longer ones are in math/.
#include "compiler/codegen/ScalarFunctions.h"

#include "compiler/codegen/math/Math.h"

#include "mlir/Dialect/Math/IR/Math.h"

namespace tenon {
namespace scalar {
namespace {

namespace math = mlir::math;

/// Inline code, or else an op that the back end turns into a call to the system's library.
template <typename LibraryOp, typename... Rest>
Lanes transcendental(Lanes (*inlineBody)(Lanes, Rest...), Lanes x, Rest... rest) {
  // OpenCL C has an accurate library of its own, which knows the device.
  if (x.getWidth() == 32 ? x.target->triple.getArch() != llvm::Triple::spirv64 : inlinesDoubles(x))
    return inlineBody(x, rest...);
  return mapLanes({x, rest...}, [](const LanesList &lane) -> LanesList {
    auto operands = llvm::map_to_vector(lane, [](const Lanes &scalar) { return scalar.value; });
    return {lane[0].with(LibraryOp::create(*lane[0].builder, ValueRange(operands)))};
  })[0];
}

Lanes sigmoidOfF64(Lanes x) {
  Lanes small = transcendental<math::ExpOp>(exp, -abs(x));
  return select(x < 0, small, 1) / (1 + small);
}

Lanes sign(Lanes x) {
  if (x.isFloat())
    return select(abs(x) > 0, copySign(x.splat(1), x), x);
  return x.isUnsigned ? min(x, 1) : clamp(x, -1, 1);
}

Lanes remainder(Lanes x, Lanes y) { return x.isFloat() ? fmod(x, y) : remainderOfIntegers(x, y); }

Lanes modulo(Lanes x, Lanes y) {
  Lanes rest = remainder(x, y);
  if (x.isUnsigned)
    return rest;
  Lanes result = select((rest != 0) & ((rest < 0) ^ (y < 0)), rest + y, rest);
  return x.isFloat() ? copySign(result, y) : result;
}

Lanes power(Lanes x, Lanes y) {
  if (!x.isFloat())
    return powerOfIntegers(x, y);
  if (std::optional<Lanes> simple = trySimplePower(x, y))
    return *simple;
  Lanes result = transcendental<math::PowFOp>(pow, x, y);
  // C libraries disagree about these two when the other operand is a signalling NaN.
  return x.getWidth() == 64 ? select((x == 1) | (y == 0), 1, result) : result;
}

Lanes apply(Function function, const LanesList &operands, ElementType resultType) {
  Lanes x = operands.front(), y = operands.back();
  bool isBool = resultType == ElementType::Bool;
  // clang-format off
  switch (function) {
  case Function::Cast:     return convert(x, resultType);
  case Function::Neg:      return -x;
  case Function::Abs:      return abs(x);
  case Function::Sign:     return sign(x);
  case Function::Not:      return ~x;
  case Function::Floor:    return floor(x);
  case Function::Ceil:     return ceil(x);
  case Function::Round:    return round(x);
  case Function::Trunc:    return trunc(x);
  case Function::IsNan:    return isNan(x);
  case Function::IsInf:    return abs(x) == infinity;
  case Function::Sqrt:     return sqrt(x);
  case Function::Exp:      return transcendental<math::ExpOp>(exp, x);
  case Function::Expm1:    return transcendental<math::ExpM1Op>(expm1, x);
  case Function::Log:      return transcendental<math::LogOp>(log, x);
  case Function::Log1p:    return transcendental<math::Log1pOp>(log1p, x);
  case Function::Sin:      return transcendental<math::SinOp>(sin, x);
  case Function::Cos:      return transcendental<math::CosOp>(cos, x);
  case Function::Tan:      return transcendental<math::TanOp>(tan, x);
  case Function::Asin:     return transcendental<math::AsinOp>(asin, x);
  case Function::Acos:     return transcendental<math::AcosOp>(acos, x);
  case Function::Atan:     return transcendental<math::AtanOp>(atan, x);
  case Function::Sinh:     return transcendental<math::SinhOp>(sinh, x);
  case Function::Cosh:     return transcendental<math::CoshOp>(cosh, x);
  case Function::Tanh:     return transcendental<math::TanhOp>(tanh, x);
  case Function::Asinh:    return transcendental<math::AsinhOp>(asinh, x);
  case Function::Acosh:    return transcendental<math::AcoshOp>(acosh, x);
  case Function::Atanh:    return transcendental<math::AtanhOp>(atanh, x);
  case Function::Erf:      return transcendental<math::ErfOp>(erf, x);
  case Function::Sigmoid:  return x.getWidth() == 32 ? sigmoid(x) : sigmoidOfF64(x);
  case Function::Add:      return isBool ? x | y : x + y;
  case Function::Sub:      return x - y;
  case Function::Mul:      return isBool ? x & y : x * y;
  case Function::Div:      return x.isFloat() ? x / y : divideIntegers(x, y);
  case Function::Rem:      return remainder(x, y);
  case Function::Mod:      return modulo(x, y);
  case Function::Pow:      return power(x, y);
  case Function::Min:      return isBool ? x & y : min(x, y);
  case Function::Max:      return isBool ? x | y : max(x, y);
  case Function::Atan2:    return transcendental<math::Atan2Op>(atan2, x, y);
  case Function::Hypot:    return hypot(x, y);
  case Function::CopySign: return copySign(x, y);
  case Function::And:      return x & y;
  case Function::Or:       return x | y;
  case Function::Xor:      return x ^ y;
  case Function::Shl:      return shiftLeft(x, y);
  case Function::Shr:      return shiftRight(x, y);
  case Function::MulFixed: return multiplyFixed(x, y);
  case Function::MulHigh: return multiplyHigh(x, y);
  case Function::Eq:       return x == y;
  case Function::Ne:       return x != y;
  case Function::Lt:       return x < y;
  case Function::Le:       return x <= y;
  case Function::Gt:       return x > y;
  case Function::Ge:       return x >= y;
  case Function::Surrogate: return x;
  case Function::Select:   return select(x, operands[1], y);
  case Function::BitCast:
  case Function::Real:
  case Function::Imag:
  case Function::Conj:
  case Function::Complex:  break;
  }
  // clang-format on
  llvm::reportFatalInternalError("complex numbers must be expanded before code generation");
}

} // namespace
} // namespace scalar

static bool isHalf(ElementType type) { return getComputeType(type) != type; }

mlir::Type getMemoryType(mlir::MLIRContext *context, ElementType type) {
  if (type == ElementType::F32)
    return mlir::Float32Type::get(context);
  if (type == ElementType::F64)
    return mlir::Float64Type::get(context);
  return mlir::IntegerType::get(context, 8 * getByteSize(type));
}

mlir::Type getRegisterType(mlir::MLIRContext *context, ElementType type) {
  if (type == ElementType::Bool)
    return mlir::IntegerType::get(context, 1);
  return getMemoryType(context, getComputeType(type));
}

Value emitFromMemory(mlir::ImplicitLocOpBuilder &builder, const Target &target, Value vector,
                     ElementType type) {
  scalar::Lanes stored{&builder, &target, vector};
  if (type == ElementType::Bool)
    return (stored != 0).value;
  return isHalf(type) ? widenHalf(stored, type).value : vector;
}

Value emitToMemory(mlir::ImplicitLocOpBuilder &builder, const Target &target, Value vector,
                   ElementType type) {
  scalar::Lanes held{&builder, &target, vector};
  if (type == ElementType::Bool)
    return held.asUnsigned().toInteger(8).value;
  return isHalf(type) ? narrowToHalf(held, type).value : vector;
}

Value emitFunction(mlir::ImplicitLocOpBuilder &builder, const Target &target, Function function,
                   ValueRange operands, ElementType operandType, ElementType resultType) {
  if (function == Function::BitCast) {
    scalar::Lanes bits{&builder, &target, emitToMemory(builder, target, operands[0], operandType)};
    if (bits.isFloat())
      bits = bits.bits();
    if (isFloat(resultType) && !isHalf(resultType))
      bits = bits.asFloat();
    return emitFromMemory(builder, target, bits.value, resultType);
  }
  bool hasNoSign = isUnsigned(operandType) || operandType == ElementType::Bool;
  scalar::LanesList lanes;
  for (Value operand : operands)
    lanes.push_back({&builder, &target, operand, hasNoSign});
  return scalar::apply(function, lanes, resultType).value;
}

} // namespace tenon
