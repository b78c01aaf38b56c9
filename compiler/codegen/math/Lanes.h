// A vector value with operators, so that the code that emits a formula reads like the formula.
#pragma once

#include "compiler/target/Target.h"

#include "mlir/IR/Builders.h"
#include "llvm/ADT/APFloat.h"

#include <concepts>
#include <limits>
#include <variant>

namespace tenon::scalar {

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double notANumber = std::numeric_limits<double>::quiet_NaN();

/// A vector, or one scalar, of floats, integers or i1. Operations on it emit ops at the builder's
/// insertion point, and fold when their operands are constants.
struct Lanes {
  mlir::ImplicitLocOpBuilder *builder;
  const Target *target;
  mlir::Value value;
  bool isUnsigned = false; ///< picks the meaning of comparisons, >>, / and conversions

  mlir::Type getElementType() const;
  bool isFloat() const { return llvm::isa<mlir::FloatType>(getElementType()); }
  unsigned getWidth() const { return getElementType().getIntOrFloatBitWidth(); }
  /// The value of every lane, if that is known.
  std::optional<llvm::APFloat> getFloatConstant() const;
  std::optional<llvm::APInt> getIntegerConstant() const;

  Lanes with(mlir::Value other) const { return {builder, target, other, isUnsigned}; }
  Lanes asUnsigned(bool flag = true) const { return {builder, target, value, flag}; }
  Lanes asSigned() const { return asUnsigned(false); }

  /// A constant of this type.
  Lanes splat(double number) const;
  Lanes splatInteger(int64_t number) const;

  /// The same bits as a signed integer, and as a float.
  Lanes bits() const;
  Lanes asFloat() const;
  /// C's conversions. A float that the integer cannot hold gives poison.
  Lanes toFloat(unsigned width) const;
  Lanes toInteger(unsigned width, bool isResultUnsigned = false) const;

  template <typename Op, typename... Arguments>
  Lanes emit(Arguments... arguments) const {
    return with(builder->createOrFold<Op>(arguments...));
  }
};

/// Lanes, or a literal that takes the type of the lanes beside it.
struct Operand : std::variant<Lanes, double, int64_t> {
  Operand(Lanes lanes) : variant(lanes) {}
  Operand(double number) : variant(number) {}
  Operand(std::integral auto number) : variant(int64_t(number)) {}
};

Lanes operator-(Lanes x);
Lanes operator~(Lanes x);
Lanes operator+(Operand x, Operand y);
Lanes operator-(Operand x, Operand y);
Lanes operator*(Operand x, Operand y);
/// On integers this is the machine's division, which can trap.
Lanes operator/(Operand x, Operand y);
Lanes operator&(Operand x, Operand y);
Lanes operator|(Operand x, Operand y);
Lanes operator^(Operand x, Operand y);
Lanes operator<<(Operand x, Operand y);
Lanes operator>>(Operand x, Operand y);
/// As in C, only != is true of NaN.
Lanes operator==(Operand x, Operand y);
Lanes operator!=(Operand x, Operand y);
Lanes operator<(Operand x, Operand y);
Lanes operator<=(Operand x, Operand y);
Lanes operator>(Operand x, Operand y);
Lanes operator>=(Operand x, Operand y);

Lanes select(Lanes condition, Operand then, Operand otherwise);
/// NaN if either is.
Lanes min(Operand x, Operand y);
Lanes max(Operand x, Operand y);
inline Lanes clamp(Lanes x, Operand low, Operand high) { return min(max(x, low), high); }
Lanes abs(Lanes x);
Lanes sqrt(Lanes x);
Lanes isNan(Lanes x);
Lanes copySign(Lanes magnitude, Lanes sign);
/// A float's sign bit in its place, and a float with that bit toggled.
Lanes signBit(Lanes x);
inline Lanes flipSign(Lanes x, Lanes bit) { return (x.bits() ^ bit).asFloat(); }

/// x * y + z, rounded once where the target can.
Lanes mulAdd(Operand x, Operand y, Operand z);
/// `scale` times the polynomial with these coefficients, lowest power first.
Lanes polynomial(Lanes x, llvm::ArrayRef<double> coefficients, double scale = 1);

using LanesList = llvm::SmallVector<Lanes, 3>;

/// `usual`, but the results of `rare` in the lanes where `condition` holds. `rare` runs only when
/// there is such a lane.
LanesList patchWhere(Lanes condition, const LanesList &usual, llvm::function_ref<LanesList()> rare);
/// Repeats `step` in each lane for as long as `condition` holds there.
LanesList repeatWhile(const LanesList &initial,
                      llvm::function_ref<Lanes(const LanesList &)> condition,
                      llvm::function_ref<LanesList(const LanesList &)> step);
/// Runs `body` on one lane at a time, in a loop, which keeps long or scalar code small. Its results
/// have the types of its arguments.
LanesList mapLanes(const LanesList &arguments,
                   llvm::function_ref<LanesList(const LanesList &)> body);
/// An element of `table`, as an unsigned i64, for a scalar `index`.
Lanes lookUp(llvm::ArrayRef<uint64_t> table, Lanes index);

} // namespace tenon::scalar
