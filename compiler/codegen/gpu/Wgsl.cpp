// The scalars of WGSL, which all have 32 bits. Narrower integers are held in the low bits of a u32,
// and wider ones and doubles in a vec2u.
#include "compiler/codegen/gpu/Wgsl.h"

#include "compiler/codegen/gpu/ShaderOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

namespace tenon::gpu {
namespace {

namespace arith = mlir::arith;

// clang-format off
constexpr Spelling spellings[] = {
    {"arith.select", "select($2, $1, $0)"},
    {"math.absf", "abs($0)"},          {"math.roundeven", "round($0)"},
    {"shader.barrier", "workgroupBarrier()"},
    {"shader.fault", "report($0, $1, $2)"},
};

/// Where no operand or result has 64 bits.
constexpr Spelling conversions[] = {
    {"arith.uitofp", "f32(%0)"},       {"arith.sitofp", "f32(#0)"},
    {"arith.fptoui", "u32($0)"},       {"arith.fptosi", "u32(i32($0))"},
};

constexpr Spelling boolSpellings[] = {
    {"arith.andi", "$0 & $1"},         {"arith.ori", "$0 | $1"},      {"arith.xori", "$0 != $1"},
};

/// Other ops on 64 bits call the library's function of their name.
constexpr Spelling wideSpellings[] = {
    {"arith.andi", "$0 & $1"},         {"arith.ori", "$0 | $1"},      {"arith.xori", "$0 ^ $1"},
    {"arith.extui", "vec2u(%0, 0u)"},  {"arith.extsi", "extsi64(#0)"},
};

/// A double is held as its bits. `%N` and `#N` are integers of 64 bits here.
constexpr Spelling doubleSpellings[] = {
    {"arith.addf", "add_f64($0, $1)"},       {"arith.subf", "add_f64($0, negate_f64($1))"},
    {"arith.mulf", "multiply_f64($0, $1)"},  {"arith.divf", "divide_f64($0, $1)"},
    {"arith.negf", "negate_f64($0)"},        {"math.absf", "abs_f64($0)"},
    {"math.fma", "add_f64(multiply_f64($0, $1), $2)"},
    {"math.copysign", "abs_f64($0) | ($1 ^ abs_f64($1))"},
    {"math.floor", "floor_f64($0)"},         {"math.ceil", "negate_f64(floor_f64(negate_f64($0)))"},
    {"math.trunc", "trunc_f64($0)"},         {"math.roundeven", "roundeven_f64($0)"},
    {"arith.extf", "widen_to_f64($0)"},      {"arith.truncf", "narrow_f64($0)"},
    {"arith.uitofp", "pack_f64(0u, 0i, %0)"}, {"arith.sitofp", "signed_to_f64(#0)"},
    {"arith.fptoui", "whole_of($0)"},        {"arith.fptosi", "signed_of($0)"},
    {"arith.bitcast", "$0"},
};

/// By arith::CmpIPredicate.
constexpr StringRef wideComparisons[] = {
    "all($0 == $1)", "any($0 != $1)",
    "slt64($0, $1)", "!slt64($1, $0)", "slt64($1, $0)", "!slt64($0, $1)",
    "ult64($0, $1)", "!ult64($1, $0)", "ult64($1, $0)", "!ult64($0, $1)",
};
// clang-format on

StringRef getTypeName(mlir::Type type) {
  return type.isF32()                         ? "f32"
         : type.isInteger(1)                  ? "bool"
         : type.getIntOrFloatBitWidth() == 64 ? "vec2u"
                                              : "u32";
}

/// Drivers may simplify floats as if they were real numbers, which these spellings prevent. The
/// grid's depth is 1, but a driver cannot know that.
std::optional<StringRef> findGuardedSpelling(Operation *op) {
  auto isConstant = [](Value value) { return bool(value.getDefiningOp<arith::ConstantOp>()); };
  // A test for NaN would be dropped.
  if (auto test = dyn_cast<arith::CmpFOp>(op);
      test && test.getPredicate() == arith::CmpFPredicate::UNE && test.getLhs() == test.getRhs())
    return "is_nan($0)";
  // A constant that is added and taken away for the sake of the rounding would cancel.
  if (auto difference = dyn_cast<arith::SubFOp>(op);
      difference && isConstant(difference.getRhs()) &&
      llvm::isa_and_present<arith::AddFOp, mlir::math::FmaOp>(difference.getLhs().getDefiningOp()))
    return "bitcast<f32>(bitcast<u32>($0) * grid.z) - $1";
  // A constant that is multiplied in parts, to be exact, would be added up first.
  if (auto part = dyn_cast<mlir::math::FmaOp>(op); part && isConstant(part.getB()))
    if (auto earlier = part.getC().getDefiningOp<mlir::math::FmaOp>();
        earlier && earlier.getA() == part.getA())
      return "fma($0, $1, bitcast<f32>(bitcast<u32>($2) * grid.z))";
  return std::nullopt;
}

} // namespace

std::string WgslPrinter::declare(StringRef name, mlir::Type type, bool isVariable) {
  return isVariable ? ("var " + name + ": " + getTypeName(type)).str() : ("let " + name).str();
}

std::string WgslPrinter::spellLiteral(mlir::Type type, const llvm::APInt &bits) {
  uint64_t value = bits.getZExtValue();
  if (type.isInteger(1))
    return value ? "true" : "false";
  if (bits.getBitWidth() == 64)
    return llvm::formatv("vec2u({0}u, {1}u)", uint32_t(value), value >> 32);
  if (type.isInteger())
    return llvm::utostr(value) + "u";
  llvm::APFloat number(llvm::APFloat::IEEEsingle(), bits);
  // Compilers need not keep the sign of a literal zero, or a subnormal one at all.
  bool isPlain = number.isPosZero() || (number.isNormal() && !number.isLargest());
  return isPlain ? spellDigits(number) : llvm::formatv("from_bits({0:x}u)", value).str();
}

std::string WgslPrinter::widen(Value value, bool isSigned) {
  unsigned width = getWidth(value);
  if (llvm::APInt constant; isSigned && mlir::matchPattern(value, mlir::m_ConstantInt(&constant)))
    return llvm::formatv("i32({0})", constant.getSExtValue());
  if (width == 1)
    return (isSigned ? "-i32(" : "u32(") + get(value) + ")";
  if (!isSigned)
    return get(value);
  return width == 32 ? "i32(" + get(value) + ")"
                     : llvm::formatv("extractBits(i32({0}), 0u, {1}u)", get(value), width).str();
}

std::string WgslPrinter::narrow(mlir::Type type, const std::string &result, bool isSigned) {
  unsigned width = type.getIntOrFloatBitWidth();
  std::string word = isSigned ? "u32(" + result + ")" : result;
  if (width == 1)
    return "((" + word + ") & 1u) != 0u";
  return width == 32 ? word : llvm::formatv("({0}) & {1}u", word, llvm::maxUIntN(width)).str();
}

std::string WgslPrinter::getLowWord(Value value) { return get(value) + ".x"; }

std::string WgslPrinter::spellWide(Operation *op) {
  if (std::optional<StringRef> pattern = find(wideSpellings, op))
    return expand(*pattern, op);
  if (auto test = dyn_cast<arith::CmpIOp>(op))
    return expand(wideComparisons[size_t(test.getPredicate())], op);
  if (isa<arith::TruncIOp>(op))
    return expandArithmetic("$0.x", op);
  StringRef operands = op->getNumOperands() == 1 ? "64($0)" : "64($0, $1)";
  return expand((op->getName().stripDialect() + operands).str(), op);
}

std::optional<std::string> WgslPrinter::spellDouble(Operation *op) {
  Value first = op->getOperand(0), result = op->getResult(0);
  if (auto test = dyn_cast<arith::CmpFOp>(op)) {
    using enum arith::CmpFPredicate;
    return expand(test.getPredicate() == OEQ   ? "equal_f64($0, $1)"
                  : test.getPredicate() == UNE ? "!equal_f64($0, $1)"
                  : test.getPredicate() == OLT ? "less_f64($0, $1)"
                                               : "less_f64($0, $1) || equal_f64($0, $1)",
                  op);
  }
  std::optional<StringRef> found = find(doubleSpellings, op);
  if (!found)
    return std::nullopt;
  std::string pattern = found->str();
  if (size_t mark = pattern.find_first_of("%#"); mark != std::string::npos)
    pattern.replace(mark, 2,
                    getWidth(first) == 64  ? "$0"
                    : pattern[mark] == '#' ? "extsi64(#0)"
                                           : "vec2u(%0, 0u)");
  return result.getType().isInteger() && getWidth(result) < 64
             ? expandArithmetic(pattern + ".x", op)
             : expand(pattern, op);
}

std::optional<std::string> WgslPrinter::spellSpecially(Operation *op) {
  if (auto call = dyn_cast<CallOp>(op)) {
    auto arguments = llvm::map_range(call.getArguments(), [&](Value word) { return get(word); });
    return (call.getCallee() + "(" + llvm::join(arguments, ", ") + ")").str();
  }
  auto isDouble = [](mlir::Type type) { return type.isF64(); };
  if (llvm::any_of(op->getOperandTypes(), isDouble) || llvm::any_of(op->getResultTypes(), isDouble))
    if (std::optional<std::string> spelled = spellDouble(op))
      return spelled;
  if (std::optional<StringRef> pattern = find(spellings, op))
    return expand(*pattern, op);
  if (op->getNumOperands() == 0)
    return std::nullopt;
  Value first = op->getOperand(0), result = op->getResult(0);
  if (getWidth(first) == 64 || getWidth(result) == 64)
    return spellWide(op);
  if (std::optional<StringRef> pattern = find(boolSpellings, op); pattern && getWidth(first) == 1)
    return expand(*pattern, op);
  if (std::optional<StringRef> pattern = find(conversions, op))
    return expandArithmetic(*pattern, op);
  if (isa<arith::BitcastOp>(op))
    return expand(("bitcast<" + getTypeName(result.getType()) + ">($0)").str(), op);
  if (std::optional<StringRef> pattern = findGuardedSpelling(op))
    return expand(*pattern, op);
  return std::nullopt;
}

std::unique_ptr<Printer> createWgslPrinter() { return std::make_unique<WgslPrinter>(); }

} // namespace tenon::gpu
