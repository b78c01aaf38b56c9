// Identities of the elementwise functions that hold for every value: NaN, infinities and the sign
// of zero too. So x + 0.0 and x * 0.0 stay, though x + -0.0 goes.
#include "compiler/transforms/simplify/Rules.h"

#include <cmath>

namespace tenon::simplify {
namespace {

using enum Function;

bool isCommutative(Function function) {
  return llvm::is_contained({Add, Mul, Min, Max, And, Or, Xor, Eq, Ne}, function);
}

/// The other rules then look for constants on one side only.
Value moveConstantRight(MapOp map, GraphBuilder &graph) {
  ValueRange inputs = map.getInputs();
  if (!isCommutative(map.getFunction()) || !isConstantView(inputs[0]) || isConstantView(inputs[1]))
    return {};
  return remap(graph, map, {inputs[1], inputs[0]});
}

/// Whether `function(x, y)` is x for every x of `type`.
bool isIdentity(Function function, double y, ElementType type) {
  switch (function) {
  case Add:
    return y == 0 && (!isFloat(type) || std::signbit(y));
  case Sub:
  case Or:
  case Xor:
  case Shl:
  case Shr:
    return y == 0 && !std::signbit(y);
  case Mul:
  case Div:
  case Pow:
    return y == 1;
  case And:
    return y == (type == ElementType::Bool ? 1 : -1);
  case Min:
    return y == INFINITY;
  case Max:
    return y == -INFINITY || (y == 0 && !isFloat(type) && !isSigned(type));
  default:
    return false;
  }
}

/// Whether `function(x, y)` is y for every x of `type`.
bool isAbsorbing(Function function, double y, ElementType type) {
  if (function == Mul || function == And)
    return y == 0 && !isFloat(type);
  return function == Or && y == (type == ElementType::Bool ? 1 : -1);
}

Value simplifyWithNumber(MapOp map, GraphBuilder &graph) {
  if (map.getInputs().size() != 2)
    return {};
  std::optional<double> y = matchNumber(map.getInputs()[1]);
  if (!y)
    return {};
  Function function = map.getFunction();
  Value x = map.getInputs()[0];
  ElementType type = elementTypeOf(x);
  if (isIdentity(function, *y, type))
    return x;
  if (isAbsorbing(function, *y, type))
    return map.getInputs()[1];
  if ((function == Mul || function == Div) && *y == -1)
    return graph.map(Neg, {x});
  return {};
}

/// Of these only the cube rounds twice, which keeps it within 2 ULP.
Value expandPower(MapOp map, GraphBuilder &graph) {
  if (map.getFunction() != Pow)
    return {};
  Value x = map.getInputs()[0];
  std::optional<double> exponent = matchNumber(map.getInputs()[1]);
  if (exponent == 0)
    return graph.splat(elementTypeOf(x), shapeOf(x), 1);
  if (exponent == 2)
    return graph.mul(x, x);
  if (exponent == 3)
    return graph.mul(graph.mul(x, x), x);
  if (exponent == -1)
    return graph.div(1, x);
  return {};
}

Value simplifyEqualOperands(MapOp map, GraphBuilder &) {
  ValueRange last = map.getInputs().take_back(2);
  return llvm::is_contained({Min, Max, And, Or, Select}, map.getFunction()) && last[0] == last[1]
             ? last[0]
             : Value();
}

Value simplifySelect(MapOp map, GraphBuilder &graph) {
  if (map.getFunction() != Select)
    return {};
  ValueRange inputs = map.getInputs();
  if (std::optional<double> condition = matchNumber(inputs[0]))
    return inputs[*condition != 0 ? 1 : 2];
  if (MapOp negation = matchMap(inputs[0], Not))
    return graph.select(negation.getInputs()[0], inputs[2], inputs[1]);
  return {};
}

Value absorbNegation(MapOp map, GraphBuilder &graph) {
  Function function = map.getFunction();
  MapOp negation = matchMap(map.getInputs().back(), Neg);
  // The negation of a constant is about to be folded, and another rule may have asked for it.
  if (negation && isConstantView(negation.getInputs()[0]))
    return {};
  if (negation && (function == Add || function == Sub))
    return graph.map(function == Add ? Sub : Add, {map.getInputs()[0], negation.getInputs()[0]});
  if (negation && function == Abs && !isUnsigned(elementTypeOf(map)))
    return graph.map(Abs, {negation.getInputs()[0]});
  // The orderings are all false of NaN, so only these two are each other's opposites.
  for (auto [comparison, opposite] : {std::pair(Eq, Ne), std::pair(Ne, Eq)})
    if (MapOp inner = matchMap(map.getInputs()[0], comparison); inner && function == Not)
      return graph.map(opposite, {inner.getInputs()[0], inner.getInputs()[1]});
  return {};
}

Value dropRepeat(MapOp map, GraphBuilder &) {
  Function function = map.getFunction();
  MapOp inner = matchMap(map.getInputs()[0], function);
  if (!inner)
    return {};
  bool isIdempotent = llvm::is_contained({Abs, Sign, Floor, Ceil, Round, Trunc}, function);
  bool isSameBound = (function == Min || function == Max) &&
                     inner.getInputs()[1] == map.getInputs()[1] &&
                     inner.getBound() == map.getBound();
  return isIdempotent || isSameBound ? Value(inner) : Value();
}

/// Whether a cast keeps every value, and with it what any further cast makes of that value. An
/// integer in a float would saturate where it used to wrap.
bool isTransparentCast(ElementType from, ElementType to) {
  if (from == ElementType::Bool)
    return true;
  bool isWider = getByteSize(to) > getByteSize(from);
  return isWider && (isFloat(from)    ? isFloat(to)
                     : isSigned(from) ? isSigned(to)
                                      : isUnsigned(from) && isInteger(to));
}

Value mergeCasts(MapOp map, GraphBuilder &graph) {
  MapOp inner = map.getFunction() == Cast ? matchMap(map.getInputs()[0], Cast) : nullptr;
  if (!inner || !isTransparentCast(elementTypeOf(inner.getInputs()[0]), elementTypeOf(inner)))
    return {};
  return graph.cast(inner.getInputs()[0], elementTypeOf(map));
}

} // namespace

void addAlgebraRules(Rules &rules) {
  rules.add(moveConstantRight, simplifyWithNumber, expandPower, simplifyEqualOperands,
            simplifySelect, absorbNegation, dropRepeat, mergeCasts);
}

} // namespace tenon::simplify
