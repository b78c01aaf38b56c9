// Arithmetic, comparisons and logic, element by element.
#include "compiler/import/tflite/Arithmetic.h"
#include "compiler/import/tflite/Operators.h"

namespace tenon::tflite {
namespace {

using enum Function;
using enum ElementType;

template <Function function>
Results importUnary(GraphBuilder &graph, Invocation &node) {
  return graph.map(function, {node.real(0)});
}

template <Function function>
Results importBinary(GraphBuilder &graph, Invocation &node) {
  return graph.map(function, {node.real(0), node.real(1)});
}

/// For operators whose operands and result must be quantized alike.
template <Function function>
Results importOnStored(GraphBuilder &graph, Invocation &node) {
  return graph.map(function, {node.input(0), node.input(1)});
}

/// Two quantized operands, as multiples of one much finer scale.
struct Aligned {
  Aligned(GraphBuilder &graph, Invocation &node, int extraBits) {
    double common = 2.0 * std::max(node.getAffine(0).scale, node.getAffine(1).scale);
    for (size_t index : {0, 1})
      operands[index] = rescale(graph, graph.mul(centered(graph, node, index), 1 << extraBits),
                                node.getAffine(index).scale / common);
    scale = common / (1 << extraBits);
  }

  Value operands[2];
  double scale;
};

/// Where all scales are powers of two, an int16 sum may ask for each operand to be shifted to the
/// output's scale, and so rounded, on its own.
template <typename Options>
bool shiftsOperands(Invocation &node) {
  if constexpr (requires { node.options<Options>().pot_scale_int16(); }) {
    const auto *options = node.getStored().builtin_options_as<Options>();
    return options && options->pot_scale_int16() && node.getOutputType() == I16 &&
           llvm::all_of(std::array{node.getAffine(0), node.getAffine(1), node.getOutputAffine()},
                        [](Affine affine) {
                          return std::abs(std::remainder(std::log2(affine.scale), 1)) < 1e-3;
                        });
  }
  return false;
}

template <Function function, typename Options>
Results importArithmetic(GraphBuilder &graph, Invocation &node) {
  Activation activation = node.options<Options>().fused_activation_function();
  if (!node.isQuantized(0) || function == Div)
    return activate(graph, graph.map(function, {node.real(0), node.real(1)}), activation);
  QuantizedRange range = getOutputRange(graph, node, activation);
  float outputScale = node.getOutputAffine().scale;
  if (function == Mul) {
    Value left = centered(graph, node, 0);
    return requantize(graph, graph.mul(left, centered(graph, node, 1)),
                      double(node.getAffine(0).scale) * node.getAffine(1).scale / outputScale,
                      range);
  }
  if (shiftsOperands<Options>(node)) {
    auto shift = [&](size_t index) {
      double factor = std::exp2(std::round(std::log2(node.getAffine(index).scale / outputScale)));
      return quantize(graph, graph.mul(graph.convert(node.input(index), F32), factor), nullptr, I32,
                      Ties::AwayFromZero);
    };
    Value left = shift(0);
    return saturate(graph, graph.map(function, {left, shift(1)}), range);
  }
  Aligned aligned(graph, node, node.isEightBit() ? 20 : 15);
  return requantize(graph, graph.map(function, {aligned.operands[0], aligned.operands[1]}),
                    aligned.scale / outputScale, range);
}

Results importSquaredDifference(GraphBuilder &graph, Invocation &node) {
  if (!node.isEightBit({0, 1})) {
    Value difference = graph.map(Sub, {node.real(0), node.real(1)});
    return graph.mul(difference, difference);
  }
  Aligned aligned(graph, node, 7);
  Value difference = graph.sub(aligned.operands[0], aligned.operands[1]);
  return requantize(graph, graph.mul(difference, difference),
                    aligned.scale * aligned.scale / node.getOutputAffine().scale,
                    getOutputRange(graph, node));
}

/// Quantized bytes are compared after rounding to 1/256, and int16 is ordered as it is stored.
template <Function function>
Results importComparison(GraphBuilder &graph, Invocation &node) {
  auto getOperand = [&](size_t index) {
    if (!node.isQuantized(index) ||
        (elementTypeOf(node.input(index)) == I16 && function != Eq && function != Ne))
      return node.input(index);
    return rescale(graph, graph.mul(centered(graph, node, index), 256),
                   node.getAffine(index).scale);
  };
  return graph.map(function, {getOperand(0), getOperand(1)});
}

Results importAbs(GraphBuilder &graph, Invocation &node) {
  if (!node.isQuantized(0))
    return importUnary<Abs>(graph, node);
  return requantize(graph, graph.map(Abs, {centered(graph, node, 0)}),
                    node.getAffine(0).scale / node.getOutputAffine().scale,
                    getOutputRange(graph, node));
}

Results importAddN(GraphBuilder &graph, Invocation &node) {
  Value sum = node.real(0);
  for (size_t index = 1; index < node.getInputCount(); ++index)
    sum = graph.add(sum, node.real(index));
  return sum;
}

Results importSquare(GraphBuilder &graph, Invocation &node) {
  Value x = node.real(0);
  return graph.mul(x, x);
}

Results importRsqrt(GraphBuilder &graph, Invocation &node) {
  return graph.div(1, graph.map(Sqrt, {node.real(0)}));
}

Results importFloorDiv(GraphBuilder &graph, Invocation &node) {
  Value x = node.input(0), y = node.input(1);
  if (isFloat(elementTypeOf(x)))
    return graph.map(Floor, {graph.div(x, y)});
  // Truncating rounded up exactly where the two kinds of remainder differ.
  Value isAbove = graph.map(Ne, {graph.map(Rem, {x, y}), graph.map(Mod, {x, y})});
  return graph.sub(graph.div(x, y), isAbove);
}

Results importCast(GraphBuilder &graph, Invocation &node) {
  return graph.cast(node.input(0), node.getOutputType());
}

/// The parts of a wider element lie along the last axis, lowest first.
Results importBitcast(GraphBuilder &graph, Invocation &node) {
  Value x = node.input(0);
  ElementType type = node.getOutputType();
  int64_t from = getByteSize(elementTypeOf(x)), to = getByteSize(type);
  if (from == to)
    return graph.bitCast(x, type);
  auto unsignedOf = [](int64_t bytes) {
    return bytes == 1 ? U8 : bytes == 2 ? U16 : bytes == 4 ? U32 : U64;
  };
  int64_t narrow = std::min(from, to), wide = std::max(from, to);
  Value shifts = graph.mul(graph.convert(graph.iota(Expr(wide / narrow), 0), unsignedOf(wide)),
                           double(8 * narrow));
  x = graph.bitCast(x, unsignedOf(from));
  if (from > to)
    return graph.bitCast(
        graph.convert(graph.map(Shr, {graph.unsqueeze(x, -1), shifts}), unsignedOf(to)), type);
  graph.unify(graph.extent(x, -1), to / from, "the last axis has {0} parts but must have {1}");
  return graph.bitCast(graph.squeeze(graph.reduce(Add, graph.map(Shl, {x, shifts}), -1), -1), type);
}

Results importSelectV2(GraphBuilder &graph, Invocation &node) {
  return graph.map(Select, {node.input(0), node.input(1), node.input(2)});
}

/// A vector of conditions picks whole rows.
Results importSelect(GraphBuilder &graph, Invocation &node) {
  Value condition = node.input(0), x = node.input(1);
  Shape shape(shapeOf(condition));
  if (shape.size() == 1 && rankOf(x) > 1)
    shape.resize(rankOf(x), 1);
  return graph.map(Select, {graph.reshape(condition, shape), x, node.input(2)});
}

// clang-format off
const Operator operators[] = {
    {"ABS",                1,        Exact,       importAbs},
    {"ADD",                2,        Exact,       importArithmetic<Add, stored::AddOptions>},
    {"ADD_N",              anyCount, Unquantized, importAddN},
    {"ATAN2",              2,        Unquantized, importBinary<Atan2>},
    {"BITCAST",            1,        Unquantized, importBitcast},
    {"BITWISE_XOR",        2,        Unquantized, importOnStored<Xor>},
    {"CAST",               1,        Unquantized, importCast},
    {"CEIL",               1,        Unquantized, importUnary<Ceil>},
    {"COMPLEX_ABS",        1,        Unquantized, importUnary<Abs>},
    {"COS",                1,        Unquantized, importUnary<Cos>},
    {"DIV",                2,        OneStep,     importArithmetic<Div, stored::DivOptions>},
    {"EQUAL",              2,        Exact,       importComparison<Eq>},
    {"EXP",                1,        OneStep,     importUnary<Exp>},
    {"FLOOR",              1,        Unquantized, importUnary<Floor>},
    {"FLOOR_DIV",          2,        Unquantized, importFloorDiv},
    {"FLOOR_MOD",          2,        Unquantized, importOnStored<Mod>},
    {"GREATER",            2,        Exact,       importComparison<Gt>},
    {"GREATER_EQUAL",      2,        Exact,       importComparison<Ge>},
    {"IMAG",               1,        Unquantized, importUnary<Imag>},
    {"LESS",               2,        Exact,       importComparison<Lt>},
    {"LESS_EQUAL",         2,        Exact,       importComparison<Le>},
    {"LOG",                1,        OneStep,     importUnary<Log>},
    {"LOGICAL_AND",        2,        Unquantized, importOnStored<And>},
    {"LOGICAL_NOT",        1,        Unquantized, importUnary<Not>},
    {"LOGICAL_OR",         2,        Unquantized, importOnStored<Or>},
    {"MAXIMUM",            2,        Exact,       importOnStored<Max>},
    {"MINIMUM",            2,        Exact,       importOnStored<Min>},
    {"MUL",                2,        Exact,       importArithmetic<Mul, stored::MulOptions>},
    {"NEG",                1,        Unquantized, importUnary<Neg>},
    {"NOT_EQUAL",          2,        Exact,       importComparison<Ne>},
    {"POW",                2,        Unquantized, importBinary<Pow>},
    {"REAL",               1,        Unquantized, importUnary<Real>},
    {"RIGHT_SHIFT",        2,        Unquantized, importOnStored<Shr>},
    {"ROUND",              1,        Unquantized, importUnary<Round>},
    {"RSQRT",              1,        OneStep,     importRsqrt},
    {"SELECT",             3,        Exact,       importSelect},
    {"SELECT_V2",          3,        Exact,       importSelectV2},
    {"SIGN",               1,        Unquantized, importUnary<Sign>},
    {"SIN",                1,        Unquantized, importUnary<Sin>},
    {"SQRT",               1,        OneStep,     importUnary<Sqrt>},
    {"SQUARE",             1,        Unquantized, importSquare},
    {"SQUARED_DIFFERENCE", 2,        Exact,       importSquaredDifference},
    {"SUB",                2,        Exact,       importArithmetic<Sub, stored::SubOptions>},
};
// clang-format on

} // namespace

const Family elementwiseFamily{"Elementwise", operators};

} // namespace tenon::tflite
