// The operators of Lanes, as arith, math and vector ops.
#include "compiler/codegen/math/Lanes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

namespace tenon::scalar {
namespace {

namespace arith = mlir::arith;
using FloatTest = arith::CmpFPredicate;
using IntegerTest = arith::CmpIPredicate;

mlir::Type withElementType(const Lanes &x, mlir::Type element) {
  auto vector = llvm::dyn_cast<mlir::VectorType>(x.value.getType());
  return vector ? vector.clone(element) : element;
}

mlir::Type withFloats(const Lanes &x, unsigned width) {
  mlir::Builder &builder = *x.builder;
  return withElementType(x, width == 16   ? builder.getF16Type()
                            : width == 32 ? builder.getF32Type()
                                          : builder.getF64Type());
}

mlir::Type withIntegers(const Lanes &x, unsigned width) {
  return withElementType(x, x.builder->getIntegerType(width));
}

Lanes splatAttribute(const Lanes &x, mlir::TypedAttr element) {
  if (auto vector = llvm::dyn_cast<mlir::VectorType>(x.value.getType()))
    element = mlir::DenseElementsAttr::get(vector, element);
  return x.with(arith::ConstantOp::create(*x.builder, element));
}

mlir::Attribute getSplatAttribute(mlir::Value value) {
  while (auto broadcast = value.getDefiningOp<mlir::vector::BroadcastOp>())
    value = broadcast.getSource();
  mlir::Attribute constant;
  if (!mlir::matchPattern(value, mlir::m_Constant(&constant)))
    return {};
  auto splat = llvm::dyn_cast<mlir::SplatElementsAttr>(constant);
  return splat ? splat.getSplatValue<mlir::Attribute>() : constant;
}

Lanes materialize(const Operand &operand, const Lanes &like) {
  if (const double *number = std::get_if<double>(&operand))
    return like.splat(*number);
  if (const int64_t *number = std::get_if<int64_t>(&operand))
    return like.splatInteger(*number);
  return std::get<Lanes>(operand);
}

std::pair<Lanes, Lanes> materialize(const Operand &x, const Operand &y) {
  const Lanes &like = std::get<Lanes>(std::holds_alternative<Lanes>(x) ? x : y);
  return {materialize(x, like), materialize(y, like)};
}

template <typename SignedOp, typename UnsignedOp = SignedOp, typename FloatOp = SignedOp>
Lanes emitBinary(const Operand &left, const Operand &right) {
  auto [x, y] = materialize(left, right);
  if (x.isFloat())
    return x.emit<FloatOp>(x.value, y.value);
  return x.isUnsigned ? x.emit<UnsignedOp>(x.value, y.value) : x.emit<SignedOp>(x.value, y.value);
}

/// The same floats, but LLVM cannot see where they come from. For Helium it has two wrong patterns:
/// a comparison with a repeated number becomes one that is true of NaN, and a conversion beside a
/// power of two can get a register in place of its count of fraction bits.
Lanes shield(Lanes x) {
  if (!x.target->has(Instruction::VectorSums) || !llvm::isa<mlir::VectorType>(x.value.getType()))
    return x;
  mlir::StringAttr name = x.builder->getStringAttr("llvm.arithmetic.fence");
  return x.with(mlir::LLVM::CallIntrinsicOp::create(*x.builder, x.value.getType(), name, x.value)
                    .getResult(0));
}

Lanes emitComparison(const Operand &left, const Operand &right, IntegerTest signedTest,
                     IntegerTest unsignedTest, FloatTest floatTest) {
  auto [x, y] = materialize(left, right);
  if (x.isFloat() && llvm::is_contained({FloatTest::OLT, FloatTest::OLE}, floatTest)) {
    x = shield(x);
    y = shield(y);
  }
  if (x.isFloat())
    return x.emit<arith::CmpFOp>(floatTest, x.value, y.value).asUnsigned();
  return x.emit<arith::CmpIOp>(x.isUnsigned ? unsignedTest : signedTest, x.value, y.value)
      .asUnsigned();
}

bool isKnownNumber(const Lanes &x) {
  std::optional<llvm::APFloat> constant = x.getFloatConstant();
  return constant && !constant->isNaN();
}

/// `beats` is < for the minimum and > for the maximum.
template <typename SignedOp, typename UnsignedOp, typename FloatOp>
Lanes emitExtremum(const Operand &left, const Operand &right, Lanes (*beats)(Operand, Operand)) {
  auto [x, y] = materialize(left, right);
  const llvm::Triple &triple = x.target->triple;
  if (!x.isFloat() || triple.isAArch64() || triple.isWasm())
    return emitBinary<SignedOp, UnsignedOp, FloatOp>(x, y);

  // This select is one x86 instruction, and it passes on a NaN in x. Only y needs a test, which
  // stays off the critical path when x is a reduction's accumulator.
  if (isKnownNumber(x))
    std::swap(x, y);
  Lanes winner = select(beats(y, x), y, x);
  if (isKnownNumber(y))
    return winner;
  return (winner.bits() | isNan(y).asSigned().toInteger(x.getWidth())).asFloat();
}

} // namespace

mlir::Type Lanes::getElementType() const { return mlir::getElementTypeOrSelf(value); }

std::optional<llvm::APFloat> Lanes::getFloatConstant() const {
  auto constant = llvm::dyn_cast_if_present<mlir::FloatAttr>(getSplatAttribute(value));
  return constant ? std::optional(constant.getValue()) : std::nullopt;
}

std::optional<llvm::APInt> Lanes::getIntegerConstant() const {
  auto constant = llvm::dyn_cast_if_present<mlir::IntegerAttr>(getSplatAttribute(value));
  return constant ? std::optional(constant.getValue()) : std::nullopt;
}

Lanes Lanes::splat(double number) const {
  return splatAttribute(*this, builder->getFloatAttr(getElementType(), number));
}

Lanes Lanes::splatInteger(int64_t number) const {
  if (isFloat())
    return splat(double(number));
  llvm::APInt bits = llvm::APInt(64, number).sextOrTrunc(getWidth());
  return splatAttribute(*this, builder->getIntegerAttr(getElementType(), bits));
}

Lanes Lanes::bits() const {
  return emit<arith::BitcastOp>(withIntegers(*this, getWidth()), value).asSigned();
}

Lanes Lanes::asFloat() const {
  return emit<arith::BitcastOp>(withFloats(*this, getWidth()), value).asSigned();
}

Lanes Lanes::toFloat(unsigned width) const {
  mlir::Type type = withFloats(*this, width);
  if (!isFloat())
    return shield(isUnsigned ? emit<arith::UIToFPOp>(type, value).asSigned()
                             : emit<arith::SIToFPOp>(type, value));
  if (width == getWidth())
    return *this;
  return width > getWidth() ? emit<arith::ExtFOp>(type, value) : emit<arith::TruncFOp>(type, value);
}

Lanes Lanes::toInteger(unsigned width, bool isResultUnsigned) const {
  mlir::Type type = withIntegers(*this, width);
  Lanes result = *this;
  if (isFloat())
    result = isResultUnsigned ? emit<arith::FPToUIOp>(type, shield(*this).value)
                              : emit<arith::FPToSIOp>(type, shield(*this).value);
  else if (width < getWidth())
    result = emit<arith::TruncIOp>(type, value);
  else if (width > getWidth())
    result = isUnsigned ? emit<arith::ExtUIOp>(type, value) : emit<arith::ExtSIOp>(type, value);
  return result.asUnsigned(isResultUnsigned);
}

Lanes operator-(Lanes x) { return x.isFloat() ? x.emit<arith::NegFOp>(x.value) : 0 - x; }
Lanes operator~(Lanes x) { return x ^ -1; }

Lanes operator+(Operand x, Operand y) {
  return emitBinary<arith::AddIOp, arith::AddIOp, arith::AddFOp>(x, y);
}
Lanes operator-(Operand x, Operand y) {
  return emitBinary<arith::SubIOp, arith::SubIOp, arith::SubFOp>(x, y);
}
Lanes operator*(Operand x, Operand y) {
  return emitBinary<arith::MulIOp, arith::MulIOp, arith::MulFOp>(x, y);
}
Lanes operator/(Operand x, Operand y) {
  return emitBinary<arith::DivSIOp, arith::DivUIOp, arith::DivFOp>(x, y);
}
Lanes operator&(Operand x, Operand y) { return emitBinary<arith::AndIOp>(x, y); }
Lanes operator|(Operand x, Operand y) { return emitBinary<arith::OrIOp>(x, y); }
Lanes operator^(Operand x, Operand y) { return emitBinary<arith::XOrIOp>(x, y); }
Lanes operator<<(Operand x, Operand y) { return emitBinary<arith::ShLIOp>(x, y); }
Lanes operator>>(Operand x, Operand y) { return emitBinary<arith::ShRSIOp, arith::ShRUIOp>(x, y); }

Lanes operator==(Operand x, Operand y) {
  return emitComparison(x, y, IntegerTest::eq, IntegerTest::eq, FloatTest::OEQ);
}
Lanes operator!=(Operand x, Operand y) {
  return emitComparison(x, y, IntegerTest::ne, IntegerTest::ne, FloatTest::UNE);
}
Lanes operator<(Operand x, Operand y) {
  return emitComparison(x, y, IntegerTest::slt, IntegerTest::ult, FloatTest::OLT);
}
Lanes operator<=(Operand x, Operand y) {
  return emitComparison(x, y, IntegerTest::sle, IntegerTest::ule, FloatTest::OLE);
}
Lanes operator>(Operand x, Operand y) { return y < x; }
Lanes operator>=(Operand x, Operand y) { return y <= x; }

Lanes select(Lanes condition, Operand then, Operand otherwise) {
  auto [x, y] = materialize(then, otherwise);
  return x.emit<arith::SelectOp>(condition.value, x.value, y.value);
}

Lanes min(Operand x, Operand y) {
  return emitExtremum<arith::MinSIOp, arith::MinUIOp, arith::MinimumFOp>(x, y, operator<);
}

Lanes max(Operand x, Operand y) {
  return emitExtremum<arith::MaxSIOp, arith::MaxUIOp, arith::MaximumFOp>(x, y, operator>);
}

Lanes abs(Lanes x) {
  if (x.isFloat())
    return x.emit<mlir::math::AbsFOp>(x.value);
  return x.isUnsigned ? x : x.emit<mlir::math::AbsIOp>(x.value);
}

Lanes sqrt(Lanes x) { return x.with(mlir::math::SqrtOp::create(*x.builder, x.value)); }

Lanes isNan(Lanes x) { return x != x; }

Lanes copySign(Lanes magnitude, Lanes sign) {
  return magnitude.emit<mlir::math::CopySignOp>(magnitude.value, sign.value);
}

Lanes signBit(Lanes x) { return x.bits() & uint64_t(1) << (x.getWidth() - 1); }

Lanes mulAdd(Operand left, Operand right, Operand addend) {
  auto [x, y] = materialize(left, right);
  if (!x.target->hasFma)
    return x * y + addend;
  return x.emit<mlir::math::FmaOp>(x.value, y.value, materialize(addend, x).value);
}

Lanes polynomial(Lanes x, llvm::ArrayRef<double> coefficients, double scale) {
  Lanes sum = x.splat(coefficients.back() * scale);
  for (double coefficient : llvm::reverse(coefficients.drop_back()))
    sum = mulAdd(sum, x, coefficient * scale);
  return sum;
}

} // namespace tenon::scalar
