// Registration of the dialect, and the syntax of its type and attributes.
#include "compiler/dialect/Ops.h"
#include "compiler/dialect/ScheduleOps.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

#include "compiler/dialect/Dialect.cpp.inc"
#include "compiler/dialect/Enums.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "compiler/dialect/Types.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "compiler/dialect/Attributes.cpp.inc"

namespace tenon {
namespace {

using mlir::AsmParser;
using mlir::ParseResult;

ParseResult parseSum(AsmParser &parser, Expr &result);

ParseResult parseFactor(AsmParser &parser, Expr &result) {
  if (succeeded(parser.parseOptionalLParen()))
    return failure(parseSum(parser, result) || parser.parseRParen());
  llvm::APInt number;
  if (mlir::OptionalParseResult parsed = parser.parseOptionalInteger(number); parsed.has_value()) {
    result = number.sextOrTrunc(64).getSExtValue();
    return *parsed;
  }
  std::string name;
  if (parser.parseKeywordOrString(&name))
    return failure();
  auto *function = name == "min"        ? min
                   : name == "max"      ? max
                   : name == "floordiv" ? floorDiv
                                        : nullptr;
  if (!function || failed(parser.parseOptionalLParen())) {
    result = Expr::symbol(name);
    return success();
  }
  Expr lhs, rhs;
  if (parseSum(parser, lhs) || parser.parseComma() || parseSum(parser, rhs) || parser.parseRParen())
    return failure();
  result = function(lhs, rhs);
  return success();
}

ParseResult parseSum(AsmParser &parser, Expr &result) {
  result = 0;
  bool isNegative = succeeded(parser.parseOptionalMinus());
  do {
    Expr term = isNegative ? -1 : 1;
    do {
      Expr factor;
      if (parseFactor(parser, factor))
        return failure();
      term *= factor;
    } while (succeeded(parser.parseOptionalStar()));
    result += term;
    isNegative = succeeded(parser.parseOptionalMinus());
  } while (isNegative || succeeded(parser.parseOptionalPlus()));
  return success();
}

ParseResult parseShape(AsmParser &parser, Shape &shape) {
  return parser.parseCommaSeparatedList(AsmParser::Delimiter::Square,
                                        [&] { return parseSum(parser, shape.emplace_back()); });
}

/// Parses a keyword that `lookup` knows.
template <typename T>
std::optional<T> parseName(AsmParser &parser, std::optional<T> (*lookup)(StringRef),
                           StringRef what) {
  StringRef name;
  if (parser.parseKeyword(&name))
    return std::nullopt;
  std::optional<T> value = lookup(name);
  if (!value)
    parser.emitError(parser.getCurrentLocation()) << "unknown " << what << " '" << name << "'";
  return value;
}

/// Prints the long attributes once, above the module.
struct Aliases : mlir::OpAsmDialectInterface {
  using OpAsmDialectInterface::OpAsmDialectInterface;

  AliasResult getAlias(mlir::Attribute attribute, llvm::raw_ostream &stream) const override {
    if (auto kernel = dyn_cast<MicroKernelAttr>(attribute))
      stream << stringifyInstruction(kernel.getInstruction());
    else if (isa<CpuAttr, TargetAttr>(attribute))
      stream << (isa<CpuAttr>(attribute) ? "cpu" : "target");
    else
      return AliasResult::NoAlias;
    return AliasResult::FinalAlias;
  }
};

} // namespace

void TenonDialect::initialize() {
  addTypes<TensorType>();
  addAttributes<
#define GET_ATTRDEF_LIST
#include "compiler/dialect/Attributes.cpp.inc"
      >();
  addInterfaces<Aliases>();
  addOperations<
#define GET_OP_LIST
#include "compiler/dialect/Ops.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "compiler/dialect/ScheduleOps.cpp.inc"
      >();
}

std::string TensorType::str() const {
  return getName(getElementType()).str() + toString(getShape());
}

void TensorType::print(mlir::AsmPrinter &printer) const { printer << '<' << str() << '>'; }

mlir::Type TensorType::parse(AsmParser &parser) {
  if (parser.parseLess())
    return {};
  std::optional<ElementType> type = parseName(parser, parseElementType, "element type");
  Shape shape;
  if (!type || parseShape(parser, shape) || parser.parseGreater())
    return {};
  return get(parser.getContext(), *type, shape);
}

void ExprsAttr::print(mlir::AsmPrinter &printer) const { printer << toString(getValue()); }

mlir::Attribute ExprsAttr::parse(AsmParser &parser, mlir::Type) {
  Shape values;
  return parseShape(parser, values) ? ExprsAttr() : get(parser.getContext(), values);
}

void FunctionAttr::print(mlir::AsmPrinter &printer) const {
  printer << ' ' << getInfo(getValue()).name;
}

mlir::Attribute FunctionAttr::parse(AsmParser &parser, mlir::Type) {
  std::optional<Function> function = parseName(parser, parseFunction, "function");
  return function ? get(parser.getContext(), *function) : FunctionAttr();
}

} // namespace tenon
