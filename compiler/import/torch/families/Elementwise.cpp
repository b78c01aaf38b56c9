// Arithmetic, comparisons and logic. The archive declares each result's type, which settles most
// of promotion.
#include "compiler/import/decompose/Statistics.h"
#include "compiler/import/torch/families/Shared.h"

#include <cfloat>
#include <numbers>

namespace tenon::torch {

Array divideDown(Array x, Array y) {
  Array rest = of(Rem, x, y), excess = (rest != of(Mod, x, y)).as(x.getType());
  if (isFloat(x.getType())) // floor(x / y) would be one too many where the quotient rounds up
    return where(y == 0, of(Floor, x / y), of(Round, (x - rest) / y) - excess);
  return x / y - excess;
}

namespace {

using std::numbers::ln2, std::numbers::pi;

//===--- Arithmetic ---===//

/// Halves stay as they are, unless one operand is a number that they could not hold.
std::pair<Array, Array> getOperands(GraphBuilder &graph, Node &node) {
  StringRef first = node.getSelfName(), second = node.getArgumentName(1);
  ElementType type = node.getResultType();
  if (node.promote(first) != type || node.promote(second) != type)
    type = getComputeType(type);
  return {{graph, node.tensorAs(first, type)}, {graph, node.tensorAs(second, type)}};
}

template <Function function>
Results importMap(GraphBuilder &graph, Node &node) {
  if (getInfo(function).operandCount == 1)
    return graph.map(function, {node.tensorAs(node.getSelfName(), node.getResultType())});
  auto [x, y] = getOperands(graph, node);
  return *of(function, x, y);
}

/// A formula of `self` in its own type.
template <Array (*formula)(Array)>
Results importOwn(GraphBuilder &graph, Node &node) {
  return *formula({graph, node.self()});
}

template <Function function>
Results importSum(GraphBuilder &graph, Node &node) {
  auto [x, y] = getOperands(graph, node);
  if (node.getName() == "rsub")
    std::swap(x, y);
  return *of(function, x, scaleBy(node, "alpha", y));
}

Results importDivide(GraphBuilder &graph, Node &node) {
  auto [x, y] = getOperands(graph, node);
  if (!node.has("rounding_mode"))
    return *(x / y);
  if (node.getChoice("rounding_mode", {"floor", "trunc"}) == "floor")
    return *divideDown(x.as(node.getComputeType()), y.as(node.getComputeType()));
  return *(isFloat(x.getType()) ? of(Trunc, (x / y).as(node.getResultType())) : x / y);
}

template <Function function>
Results importAddCombined(GraphBuilder &graph, Node &node) {
  Array scaled = scaleBy(node, "value", getOperand(graph, node, 1));
  Array term = of(function, scaled, getOperand(graph, node, 2));
  return *(getOperand(graph, node) + term);
}

/// From the nearer end, so that both ends are exact.
Results importLerp(GraphBuilder &graph, Node &node) {
  Array start = getOperand(graph, node), end = getOperand(graph, node, "end"),
        weight = getOperand(graph, node, "weight"), isNear = of(Abs, weight) < 0.5;
  return *(where(isNear, start, end) + where(isNear, weight, weight - 1) * (end - start));
}

template <Function function>
Results importRounding(GraphBuilder &graph, Node &node) {
  int64_t decimals = node.getInt("decimals", 0);
  if (!isFloat(node.getResultType()))
    return node.self();
  if (decimals == 0)
    return graph.map(function, {node.self()});
  Array x = getOperand(graph, node);
  double scale = std::pow(10, std::abs(double(decimals)));
  return *(decimals > 0 ? of(function, x * scale) / scale : of(function, x / scale) * scale);
}

Array sign(Array x) {
  if (isComplex(x.getType()))
    return where(x == 0, 0, x / where(x == 0, 1, of(Abs, x)));
  if (isFloat(x.getType()))
    return where(isNan(x), 0, of(Sign, x));
  return x.getType() == Bool ? x : of(Sign, x);
}

Array angle(Array x) {
  if (isComplex(x.getType()))
    return of(Atan2, of(Imag, x), of(Real, x));
  x = x.as(promote(x.getType(), F32));
  return detach(where(isNan(x), x, (x < 0).as(x.getType()) * pi));
}

/// The other operand, where one is NaN. A tie's gradient goes to the first.
template <Function extreme>
Array pickNumber(Array x, Array y) {
  return where(isNan(y), x, where(isNan(x), y, of(extreme, x, y)));
}

Array addLogarithms(Array x, Array y) { return {*x.graph, logAddExp(*x.graph, *x, *y)}; }

/// x * log(y), but 0 where x is.
Array weighLogarithm(Array x, Array y, Function logarithm) {
  Array isVoid = (x == 0) & (y <= (logarithm == Log ? 0 : -1));
  return where((x == 0) & (y == INFINITY), 0, x * where(isVoid, 0, of(logarithm, y)));
}

Array greatestDivisor(Array x, Array y) {
  GraphBuilder &graph = *x.graph;
  Shape shape = graph.broadcastShapes(shapeOf(*x), shapeOf(*y));
  // Euclid's algorithm is slowest for Fibonacci's numbers, of which there are 1.44 to a bit.
  SmallVector<Value> last = iterate(
      graph, 12 * int64_t(getByteSize(x.getType())) + 2,
      {graph.broadcast(*x, shape), graph.broadcast(*y, shape)}, [&](const Expr &, ValueRange pair) {
        Array a(graph, pair[0]), b(graph, pair[1]);
        return SmallVector<Value>{*where(b == 0, a, b), *of(Rem, a, b)};
      });
  return graph.hasFailed() ? x : of(Abs, Array(graph, last[0]));
}

ElementType getBitsType(ElementType type) { return type == F64 ? I64 : type == F32 ? I32 : I16; }

Array getBits(Array x) { return {*x.graph, x.graph->bitCast(*x, getBitsType(x.getType()))}; }

Results importNextAfter(GraphBuilder &graph, Node &node) {
  ElementType type = node.getResultType();
  Array x(graph, node.tensorAs("self", type)), y(graph, node.tensorAs("other", type));
  Array bits = getBits(x);
  bits =
      where(x == 0, getBits(of(CopySign, x, y)) + 1, where((x < y) == (x > 0), bits + 1, bits - 1));
  Array next = where(x == y, y, {graph, graph.bitCast(*bits, type)});
  return *withGradientOf(where(isNan(x) | isNan(y), NAN, next), where(x == y, 0, x));
}

Results importSplitFloat(GraphBuilder &graph, Node &node) {
  Array x = getOperand(graph, node);
  bool isDouble = x.getType() == F64;
  // Scaling makes a subnormal number normal.
  Array isTiny = of(Abs, x) < (isDouble ? DBL_MIN : FLT_MIN);
  Array normal = where(isTiny, x * 0x1p64, x), isSpecial = (x == 0) | isNan(x - x);
  Array exponent = of(Shr, getBits(of(Abs, normal)), isDouble ? 52 : 23) - (isDouble ? 1022 : 126);
  Value power =
      graph.bitCast(*of(Shl, exponent + (isDouble ? 1022 : 126), isDouble ? 52 : 23), x.getType());
  return {*where(isSpecial, x, normal / where(isSpecial, 1, {graph, power}) * 0.5),
          *where(isSpecial, 0, where(isTiny, exponent - 64, exponent))};
}

template <bool IsPolar>
Results importComplex(GraphBuilder &graph, Node &node) {
  Array x(graph, node.self()), y(graph, node.tensor(node.getArgumentName(1)));
  return *(IsPolar ? of(Complex, x * of(Cos, y), x * of(Sin, y)) : of(Complex, x, y));
}

//===--- Comparisons and logic ---===//

std::pair<Array, Array> getCompared(GraphBuilder &graph, Node &node) {
  StringRef first = node.getSelfName(), second = node.getArgumentName(1);
  ElementType type = node.promote({first, second});
  return {{graph, node.tensorAs(first, type)}, {graph, node.tensorAs(second, type)}};
}

template <Function function>
Results importComparison(GraphBuilder &graph, Node &node) {
  auto [x, y] = getCompared(graph, node);
  return *of(function, x, y);
}

Array isInfinite(Array x) {
  if (isComplex(x.getType()))
    return of(IsInf, of(Real, x)) | of(IsInf, of(Imag, x));
  return isFloat(x.getType()) ? of(IsInf, x) : x != x;
}

Array isFinite(Array x) { return ~(isInfinite(x) | isNan(x)); }

Results importIsClose(GraphBuilder &graph, Node &node) {
  auto [x, y] = getCompared(graph, node);
  Array isSame = x == y;
  if (node.getFlag("equal_nan"))
    isSame = isSame | (isNan(x) & isNan(y));
  ElementType type = promote(x.getType(), F32);
  Array error = of(Abs, x.as(type) - y.as(type));
  Array allowed = of(Abs, y.as(type)) * node.getFloat("rtol", 1e-5) + node.getFloat("atol", 1e-8);
  Value isClose = *(isSame | (isFinite(error) & (error <= allowed)));
  return node.getName() == "allclose" ? reduceAll(graph, Min, isClose) : isClose;
}

Results importEqual(GraphBuilder &graph, Node &node) {
  auto [x, y] = getCompared(graph, node);
  if (rankOf(*x) != rankOf(*y) || llvm::any_of(llvm::zip(shapeOf(*x), shapeOf(*y)), [](auto pair) {
        return provablyDifferent(std::get<0>(pair), std::get<1>(pair));
      }))
    return graph.scalar(Bool, 0);
  return reduceAll(graph, Min, graph.map(Eq, {*x, graph.conform(*y, typeOf(*x), "\"other\"")}));
}

Results importIsIn(GraphBuilder &graph, Node &node) {
  node.ignore({"assume_unique"});
  auto [x, y] = getCompared(graph, node);
  Value matches = graph.map(Eq, {graph.unsqueeze(*x, -1), flatten(graph, *y)});
  Value isIn = graph.squeeze(graph.reduce(Max, matches, -1), -1);
  return node.getFlag("invert") ? graph.map(Not, {isIn}) : isIn;
}

template <Function function>
Results importLogical(GraphBuilder &graph, Node &node) {
  SmallVector<GraphBuilder::Operand> truths;
  for (size_t position : llvm::seq<size_t>(function == Not ? 1 : 2))
    truths.push_back(node.tensorAs(node.getArgumentName(position), Bool));
  return graph.map(function, truths);
}

//===--- Choices ---===//

Results importWhere(GraphBuilder &graph, Node &node) {
  if (node.getArgumentCount() == 1)
    return findCoordinates(graph, node, atLeastVector(graph, node.self()));
  Value condition = node.tensorAs(node.getSelfName(), Bool);
  Value then = node.tensorAs(node.getArgumentName(1), node.getResultType());
  return graph.select(condition, then,
                      node.tensorAs(node.getArgumentName(2), node.getResultType()));
}

Results importMaskedFill(GraphBuilder &graph, Node &node) {
  Value mask = node.tensorAs("mask", Bool);
  return graph.select(mask, node.tensorAs("value", node.getResultType()), node.self());
}

Results importClamp(GraphBuilder &graph, Node &node) {
  ElementType type = node.getResultType();
  Value x = node.tensorAs("self", type);
  for (auto [name, extreme] : {std::pair("min", Max), {"max", Min}})
    if (node.isTensor(name))
      x = graph.map(extreme, {x, node.tensorAs(name, type)});
    else if (node.has(name))
      x = graph.bound(extreme, x, node.tensorAs(name, type));
  return x;
}

Results importReplaceSpecial(GraphBuilder &graph, Node &node) {
  ElementType type = getRealType(node.getResultType());
  double largest = type == F64 ? DBL_MAX : type == F32 ? FLT_MAX : type == F16 ? 65504 : 0x1.fep127;
  double nan = node.getFloat("nan", 0), high = node.getFloat("posinf", largest),
         low = node.getFloat("neginf", -largest);
  auto replace = [&](Array x) {
    return where(isNan(x), nan, where(x == INFINITY, high, where(x == -INFINITY, low, x)));
  };
  Array x(graph, node.self());
  if (isComplex(x.getType()))
    return *of(Complex, replace(of(Real, x)), replace(of(Imag, x)));
  return *(isFloat(type) ? replace(x) : x);
}

// clang-format off
const Operator operators[] = {
    {"add prims.add",                               importSum<Add>},
    {"sub subtract rsub prims.sub",                 importSum<Sub>},
    {"mul multiply prims.mul",                      importMap<Mul>},
    {"div divide true_divide prims.div",            importDivide, Aliasing::None,
     "An integer divided by 0 is 0, as is its remainder."},
    {"floor_divide",                                importBinary<divideDown>},
    {"remainder",                                   importMap<Mod>},
    {"fmod",                                        importMap<Rem>},
    {"pow float_power",                             importMap<Pow>},
    {"maximum",                                     importMap<Max>},
    {"minimum",                                     importMap<Min>},
    {"fmax prims.fmax",                             importBinary<pickNumber<Max>>},
    {"fmin prims.fmin",                             importBinary<pickNumber<Min>>},
    {"atan2 arctan2",                               importMap<Atan2>},
    {"hypot prims.hypot",                           importMap<Hypot>},
    {"copysign",                                    importMap<CopySign>},
    {"addcmul",                                     importAddCombined<Mul>},
    {"addcdiv",                                     importAddCombined<Div>},
    {"lerp",                                        importLerp},
    {"gcd prims.gcd",                               importBinary<greatestDivisor>},
    {"lcm",                                         importBinary<[](Array x, Array y) { return of(Abs, x / greatestDivisor(x, y) * y); }>},
    {"ldexp",                                       importBinary<[](Array x, Array y) { return x * of(Pow, 2, y); }>},
    {"frexp prims.frexp",                           importSplitFloat},
    {"nextafter prims.nextafter",                   importNextAfter},
    {"logaddexp",                                   importBinary<addLogarithms>},
    {"logaddexp2",                                  importBinary<[](Array x, Array y) { return addLogarithms(x * ln2, y * ln2) / ln2; }>},
    {"xlogy special_xlogy",                         importBinary<[](Array x, Array y) { return weighLogarithm(x, y, Log); }>},
    {"special_xlog1py",                             importBinary<[](Array x, Array y) { return weighLogarithm(x, y, Log1p); }>},
    {"heaviside",                                   importBinary<[](Array x, Array y) { return where(x == 0, y, (x > 0).as(x.getType())); }>},
    {"complex",                                     importComplex<false>},
    {"polar",                                       importComplex<true>},

    {"neg negative",                                importMap<Neg>},
    {"abs absolute",                                importOwn<[](Array x) { return of(Abs, x); }>},
    {"sign sgn",                                    importOwn<sign>},
    {"angle",                                       importOwn<angle>},
    {"floor",                                       importRounding<Floor>},
    {"ceil",                                        importRounding<Ceil>},
    {"trunc fix",                                   importRounding<Trunc>},
    {"round special_round",                         importRounding<Round>},
    {"frac",                                        importUnary<[](Array x) { return x - of(Trunc, x); }>},
    {"reciprocal",                                  importUnary<[](Array x) { return 1 / x; }>},
    {"square",                                      importUnary<[](Array x) { return x * x; }>},
    {"sqrt",                                        importMap<Sqrt>},
    {"rsqrt",                                       importUnary<[](Array x) { return 1 / of(Sqrt, x); }>},
    {"exp",                                         importMap<Exp>},
    {"exp2 special_exp2 prims.exp2",                importUnary<[](Array x) { return of(Pow, 2, x); }>},
    {"expm1 special_expm1",                         importMap<Expm1>},
    {"log",                                         importMap<Log>},
    {"log2",                                        importUnary<[](Array x) { return of(Log, x) / ln2; }>},
    {"log10",                                       importUnary<[](Array x) { return of(Log, x) / std::numbers::ln10; }>},
    {"log1p special_log1p",                         importMap<Log1p>},
    {"sin",                                         importMap<Sin>},
    {"cos",                                         importMap<Cos>},
    {"tan",                                         importMap<Tan>},
    {"asin arcsin",                                 importMap<Asin>},
    {"acos arccos",                                 importMap<Acos>},
    {"atan arctan",                                 importMap<Atan>},
    {"sinh",                                        importMap<Sinh>},
    {"cosh",                                        importMap<Cosh>},
    {"tanh",                                        importMap<Tanh>},
    {"asinh arcsinh",                               importMap<Asinh>},
    {"acosh arccosh",                               importMap<Acosh>},
    {"atanh arctanh",                               importMap<Atanh>},
    {"erf special_erf",                             importMap<Erf>},
    {"sigmoid special_expit",                       importUnary<logistic>},
    {"deg2rad",                                     importUnary<[](Array x) { return x * (pi / 180); }>},
    {"rad2deg",                                     importUnary<[](Array x) { return x * (180 / pi); }>},

    {"eq",                                          importComparison<Eq>},
    {"ne not_equal",                                importComparison<Ne>},
    {"lt less",                                     importComparison<Lt>},
    {"le less_equal",                               importComparison<Le>},
    {"gt greater",                                  importComparison<Gt>},
    {"ge greater_equal",                            importComparison<Ge>},
    {"isclose allclose",                            importIsClose},
    {"equal",                                       importEqual},
    {"isin",                                        importIsIn},
    {"isnan",                                       importOwn<isNan>},
    {"isinf",                                       importOwn<isInfinite>},
    {"isfinite",                                    importOwn<isFinite>},
    {"isposinf",                                    importOwn<[](Array x) { return isInfinite(x) & (x > 0); }>},
    {"isneginf",                                    importOwn<[](Array x) { return isInfinite(x) & (x < 0); }>},
    {"isreal",                                      importOwn<[](Array x) { return isComplex(x.getType()) ? of(Imag, x) == 0 : (x == x) | isNan(x); }>},
    {"signbit prims.signbit",                       importOwn<[](Array x) { return (isFloat(x.getType()) ? getBits(x) : x) < 0; }>},
    {"logical_not",                                 importLogical<Not>},
    {"logical_and",                                 importLogical<And>},
    {"logical_or",                                  importLogical<Or>},
    {"logical_xor",                                 importLogical<Xor>},
    {"bitwise_not",                                 importMap<Not>},
    {"bitwise_and __and__ __iand__",                importMap<And>},
    {"bitwise_or __or__ __ior__",                   importMap<Or>},
    {"bitwise_xor __xor__ __ixor__",                importMap<Xor>},
    {"bitwise_left_shift __lshift__ __ilshift__ prims.shift_left", importMap<Shl>},
    {"bitwise_right_shift __rshift__ __irshift__ prims.shift_right_arithmetic", importMap<Shr>},

    {"where",                                       importWhere},
    {"masked_fill",                                 importMaskedFill},
    {"clamp clip clamp_min clamp_max",              importClamp},
    {"nan_to_num",                                  importReplaceSpecial},
};
// clang-format on

} // namespace

const Family elementwiseFamily{"Elementwise", operators};

} // namespace tenon::torch
