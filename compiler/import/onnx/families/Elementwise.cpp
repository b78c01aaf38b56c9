// Arithmetic, comparisons, logic and casts.
#include "compiler/import/onnx/Operators.h"
#include "compiler/import/onnx/SmallTypes.h"

#include <cfloat>

namespace tenon::onnx {
namespace {

using enum Function;

template <Function function>
Results importUnary(GraphBuilder &graph, Node &node) {
  return graph.map(function, {node.input(0)});
}

/// Integers are whole already.
template <Function function>
Results importRounding(GraphBuilder &graph, Node &node) {
  Value x = node.input(0);
  return isInteger(elementTypeOf(x)) ? x : graph.map(function, {x});
}

/// Before opset 7 the second operand lines up with the first from a given axis on.
Value alignSecondOperand(GraphBuilder &graph, Node &node) {
  Value operand = node.input(1);
  if (node.getOpset() >= 7)
    return operand;
  node.ignore({"broadcast"});
  if (!node.hasAttribute("axis"))
    return operand;
  int64_t rank = rankOf(node.input(0));
  Shape shape(shapeOf(operand));
  shape.resize(std::max(rank - node.getAxis(rank), rankOf(operand)), 1);
  return graph.reshape(operand, shape);
}

template <Function function>
Results importBinary(GraphBuilder &graph, Node &node) {
  return graph.map(function, {node.uniformInputs()[0], alignSecondOperand(graph, node)});
}

template <Function function>
Results importVariadic(GraphBuilder &graph, Node &node) {
  Value result;
  for (Value input : node.uniformInputs())
    result = result ? graph.map(function, {result, input}) : input;
  return result;
}

Results importMean(GraphBuilder &graph, Node &node) {
  return graph.div(importVariadic<Add>(graph, node)[0].tensor, double(node.getInputCount()));
}

Results importReciprocal(GraphBuilder &graph, Node &node) { return graph.div(1, node.input(0)); }

Results importErf(GraphBuilder &graph, Node &node) {
  Value x = node.input(0);
  ElementType type = elementTypeOf(x);
  return graph.convert(graph.map(Erf, {graph.convert(x, promote(type, ElementType::F16))}), type);
}

Results importPow(GraphBuilder &graph, Node &node) {
  Value base = node.input(0), exponent = alignSecondOperand(graph, node);
  ElementType type = elementTypeOf(base);
  if (isInteger(type) && isFloat(elementTypeOf(exponent)))
    exponent = graph.convert(exponent, ElementType::F64); // f32 cannot hold every i32
  Value power = graph.map(Pow, {base, exponent});
  // A float makes a large odd exponent even.
  if (isFloat(type) && isInteger(elementTypeOf(exponent)) &&
      getByteSize(elementTypeOf(exponent)) > 2) {
    Value isOdd = graph.convert(graph.map(And, {exponent, 1}), ElementType::Bool);
    Value isLarge = graph.map(Ge, {graph.map(Abs, {graph.convert(exponent, type)}), 0x1p24});
    power =
        graph.select(graph.map(And, {isOdd, isLarge}), graph.map(CopySign, {power, base}), power);
  }
  return graph.convert(power, type);
}

Results importMod(GraphBuilder &graph, Node &node) {
  return node.getFlag("fmod") ? importBinary<Rem>(graph, node) : importBinary<Mod>(graph, node);
}

Results importBitShift(GraphBuilder &graph, Node &node) {
  node.getString("direction"); // has no default
  return node.getChoice("direction", {"LEFT", "RIGHT"}) == "LEFT" ? importBinary<Shl>(graph, node)
                                                                  : importBinary<Shr>(graph, node);
}

Results importIsInf(GraphBuilder &graph, Node &node) {
  Value x = node.input(0);
  bool positive = node.getFlag("detect_positive", true);
  bool negative = node.getFlag("detect_negative", true);
  if (positive != negative)
    return graph.map(Eq, {x, positive ? INFINITY : -INFINITY});
  return positive ? graph.map(IsInf, {x}) : graph.splat(ElementType::Bool, shapeOf(x), 0);
}

Results importWhere(GraphBuilder &graph, Node &node) {
  SmallVector<Value> choices = node.uniformInputs(1);
  return graph.select(node.input(0), choices[0], choices[1]);
}

Results importClip(GraphBuilder &graph, Node &node) {
  Value x = node.input(0);
  ElementType type = elementTypeOf(x);
  // A limit that is left out is the largest finite number.
  double largest = type == ElementType::F64 && node.getOpset() >= 11 ? DBL_MAX : FLT_MAX;
  for (auto [index, name, extreme, sign] : {std::tuple(1, "min", Max, -1), {2, "max", Min, 1}})
    if (node.hasInput(index)) {
      Value limit = graph.convert(node.scalarInput(index), type);
      x = node.isConstant(limit) ? graph.bound(extreme, x, limit) : graph.map(extreme, {x, limit});
    } else if (node.hasAttribute(name) || isFloat(type)) {
      x = graph.bound(extreme, x, node.hasAttribute(name) ? node.getFloat(name) : sign * largest);
    }
  return x;
}

Results importCast(GraphBuilder &graph, Node &node) {
  SmallRounding rounding{
      node.getFlag("saturate", true),
      node.getEnum<SmallRounding::Mode>("round_mode", {{"up", SmallRounding::Up},
                                                       {"down", SmallRounding::Down},
                                                       {"nearest", SmallRounding::Nearest}})};
  if (const SmallType *small =
          node.hasInput(1) ? node.getItem(1).small : findSmallType(node.getInt("to")))
    return {castToSmall(graph, node.input(0), *small, rounding)};
  return graph.cast(node.input(0),
                    node.hasInput(1) ? elementTypeOf(node.input(1)) : node.getElementType("to"));
}

Results bitCastSmall(GraphBuilder &graph, Node &node, const SmallType *from, const SmallType *to) {
  ElementType type = to ? ElementType::U8 : node.getElementType("to");
  Value x = node.input(0);
  if ((from ? from->bits : 8 * getByteSize(elementTypeOf(x))) !=
      (to ? to->bits : 8 * getByteSize(type)))
    return graph.fail("{0} and {1} differ in width", from ? from->name : getName(elementTypeOf(x)),
                      to ? to->name : getName(type));
  return {fromBytes(graph, graph.convert(toBytes(graph, x, from), type), to)};
}

/// A bool is a byte, and a complex64 is its two parts with the real one in the low half.
Results importBitCast(GraphBuilder &graph, Node &node) {
  using enum ElementType;
  if (const SmallType *from = node.getItem(0).small, *to = findSmallType(node.getInt("to"));
      from || to)
    return bitCastSmall(graph, node, from, to);
  Value x = node.input(0);
  ElementType from = elementTypeOf(x), to = node.getElementType("to");
  if (getByteSize(from) != getByteSize(to))
    return graph.fail("{0} and {1} differ in width", getName(from), getName(to));
  if (from == to)
    return x;
  if (from == Bool || to == Bool)
    return graph.cast(x, to);
  if (from == Complex64) {
    auto getBits = [&](Function part) {
      return graph.convert(graph.bitCast(graph.map(part, {x}), U32), U64);
    };
    x = graph.map(Or, {getBits(Real), graph.map(Shl, {getBits(Imag), 32})});
  }
  if (to != Complex64)
    return graph.bitCast(x, to);
  x = graph.bitCast(x, U64);
  auto getPart = [&](Value bits) { return graph.bitCast(graph.convert(bits, U32), F32); };
  return graph.map(Complex, {getPart(x), getPart(graph.map(Shr, {x, 32}))});
}

// clang-format off
const Operator operators[] = {
    {"Abs",            since(1),  1,          importUnary<Abs>},
    {"Acos",           since(7),  1,          importUnary<Acos>},
    {"Acosh",          since(9),  1,          importUnary<Acosh>},
    {"Add",            since(1),  2,          importBinary<Add>},
    {"And",            since(1),  2,          importBinary<And>},
    {"Asin",           since(7),  1,          importUnary<Asin>},
    {"Asinh",          since(9),  1,          importUnary<Asinh>},
    {"Atan",           since(7),  1,          importUnary<Atan>},
    {"Atanh",          since(9),  1,          importUnary<Atanh>},
    {"BitCast",        since(26), 1,          importBitCast,
     "A byte that is not 0 is true. An f16 or bf16 NaN may lose its payload."},
    {"BitShift",       since(11), 2,          importBitShift},
    {"BitwiseAnd",     since(18), 2,          importBinary<And>},
    {"BitwiseNot",     since(18), 1,          importUnary<Not>},
    {"BitwiseOr",      since(18), 2,          importBinary<Or>},
    {"BitwiseXor",     since(18), 2,          importBinary<Xor>},
    {"Cast",           since(6),  1,          importCast, "From floats to integers it saturates."},
    {"CastLike",       since(15), 2,          importCast},
    {"Ceil",           since(1),  1,          importRounding<Ceil>},
    {"Clip",           {1, 10},   1,          importClip},
    {"Clip",           since(11), {1, 3},     importClip},
    {"Cos",            since(7),  1,          importUnary<Cos>},
    {"Cosh",           since(9),  1,          importUnary<Cosh>},
    {"Div",            since(1),  2,          importBinary<Div>, "An integer divided by 0 is 0."},
    {"Equal",          since(1),  2,          importBinary<Eq>},
    {"Erf",            since(9),  1,          importErf},
    {"Exp",            since(1),  1,          importUnary<Exp>},
    {"Expm1",          since(29), 1,          importUnary<Expm1>},
    {"Floor",          since(1),  1,          importRounding<Floor>},
    {"Greater",        since(1),  2,          importBinary<Gt>},
    {"GreaterOrEqual", since(12), 2,          importBinary<Ge>},
    {"IsInf",          since(10), 1,          importIsInf},
    {"IsNaN",          since(9),  1,          importUnary<IsNan>},
    {"Less",           since(1),  2,          importBinary<Lt>},
    {"LessOrEqual",    since(12), 2,          importBinary<Le>},
    {"Log",            since(1),  1,          importUnary<Log>},
    {"Log1p",          since(29), 1,          importUnary<Log1p>},
    {"Max",            since(1),  atLeast(1), importVariadic<Max>},
    {"Mean",           since(1),  atLeast(1), importMean},
    {"Min",            since(1),  atLeast(1), importVariadic<Min>},
    {"Mod",            since(10), 2,          importMod, "An integer modulo 0 is 0."},
    {"Mul",            since(1),  2,          importBinary<Mul>},
    {"Neg",            since(1),  1,          importUnary<Neg>},
    {"Not",            since(1),  1,          importUnary<Not>},
    {"Or",             since(1),  2,          importBinary<Or>},
    {"Pow",            since(1),  2,          importPow},
    {"Reciprocal",     since(1),  1,          importReciprocal},
    {"Round",          since(11), 1,          importRounding<Round>},
    {"Sigmoid",        since(1),  1,          importUnary<Sigmoid>},
    {"Sign",           since(9),  1,          importUnary<Sign>},
    {"Sin",            since(7),  1,          importUnary<Sin>},
    {"Sinh",           since(9),  1,          importUnary<Sinh>},
    {"Sqrt",           since(1),  1,          importUnary<Sqrt>},
    {"Sub",            since(1),  2,          importBinary<Sub>},
    {"Sum",            since(1),  atLeast(1), importVariadic<Add>},
    {"Tan",            since(7),  1,          importUnary<Tan>},
    {"Tanh",           since(1),  1,          importUnary<Tanh>},
    {"Where",          since(9),  3,          importWhere},
    {"Xor",            since(1),  2,          importBinary<Xor>},
};
// clang-format on

} // namespace

const Family elementwiseFamily{"Elementwise", operators};

} // namespace tenon::onnx
