// The families of tenon.map: any function, and the idioms that have rewrites of their own.
#include "compiler/import/decompose/Activations.h"
#include "test/fuzz/graphs/Generator.h"

namespace tenon::fuzz {

using enum Function;
using enum ElementType;

Value Generator::map(Value x) {
  ElementType type = elementTypeOf(x);
  Function function = Cast;
  // The rare functions and types would otherwise hardly ever meet.
  bool picksType = random.percent(25);
  while (getInfo(function).result == FunctionInfo::Given || !getInfo(function).accepts(type)) {
    function = !picksType && random.percent(50)
                   ? random.pick({Add, Add, Sub, Mul, Mul, Max, Min, Select})
                   : random.pick(getAllFunctions()).function;
    if (picksType)
      type = random.pick(getAllElementTypes());
  }
  x = graph.convert(x, type);
  if (llvm::is_contained({Sqrt, Log, Log1p, Pow}, function) && isFloat(type) && random.percent(85))
    x = graph.map(Abs, {x});
  auto other = [&](ElementType otherType) {
    return operand(otherType, random.percent(55) ? Shape(shapeOf(x)) : narrow(shapeOf(x)));
  };
  SmallVector<GraphBuilder::Operand> operands = {x};
  if (getInfo(function).operandCount > 1)
    operands.insert(operands.begin() + random.below(2), other(mix(type)));
  if (function == Select)
    operands.insert(operands.begin(), isComplex(type) || random.percent(50)
                                          ? other(Bool)
                                          : graph.map(Lt, {x, other(type)}));
  return graph.map(function, operands);
}

Value Generator::cast(Value x) { return graph.cast(x, pickType()); }

Value Generator::bitCast(Value x) {
  const FunctionInfo &info = getInfo(BitCast);
  ElementType from = elementTypeOf(x), to = from;
  if (!info.accepts(from))
    return nullptr;
  while (to == from || !info.accepts(to) || getByteSize(to) != getByteSize(from))
    to = random.pick(getAllElementTypes());
  return graph.bitCast(x, to);
}

Value Generator::steps(Value x) {
  x = toNumber(x);
  ElementType type = elementTypeOf(x);
  for (int64_t count = random.between(2, 4); count > 0; --count) {
    Function function = random.pick({Add, Add, Sub, Mul, Mul, Div, Pow, Neg, Abs, Min, Max});
    if (!getInfo(function).accepts(elementTypeOf(x)))
      continue;
    if (getInfo(function).operandCount == 1)
      x = graph.map(function, {x});
    else if (function == Pow || rankOf(x) == 0 || random.percent(50))
      x = graph.map(function,
                    {x, isFloat(type) ? random.pick({-1., -.5, -0., 0., .5, 1., 2., 3., .3})
                                      : random.pick({0., 1., 2., 3., 7., 8.})});
    else
      x = graph.map(function, {x, constant(type, shapeOf(x).back())});
  }
  return x;
}

Value Generator::activation(Value x) {
  x = toFloat(x);
  switch (random.below(8)) {
  case 0:
    return gelu(graph, x, random.percent(50));
  case 1:
    return hardSwish(graph, x);
  case 2:
    return graph.mul(x, graph.map(Sigmoid, {x}));
  case 3:
    return leakyRelu(graph, x, 0.125);
  case 4:
    return clamp(graph, x, 0.0, 6.0);
  case 5:
    return random.percent(50) ? softplus(graph, x) : elu(graph, x, 1);
  default:
    return relu(graph, x);
  }
}

/// Arithmetic on shapes, which the compiler does symbolically.
Value Generator::arithmetic(Value x) {
  if (runs.size() == 1)
    return nullptr;
  auto small = [&] { return addSymbol([&](const DimValues &) { return random.below(7); }); };
  Expr a = small(), b = small();
  SmallVector<Value> numbers = {graph.dim(a), graph.dim(random.pick({b, a * b, a * 3, a + b}))};
  for (int64_t count = random.between(1, 4); count > 0; --count) {
    Value last = numbers.back();
    ElementType type = elementTypeOf(last);
    Function function =
        random.percent(30)
            ? random.pick({Div, Mul, Mod, Rem})
            : random.pick({Cast, Cast, Neg, Abs, Sign, Not, Floor, Ceil, Trunc, Add, Sub,   Min,
                           Max,  And,  Or,  Xor, Eq,   Ne,  Lt,    Le,   Gt,    Ge,  Select});
    auto other = [&] {
      return random.percent(60) ? graph.convert(random.pick(numbers), type)
                                : graph.scalar(type, double(random.between(-3, 4)));
    };
    if (function == Cast || !getInfo(function).accepts(type))
      numbers.push_back(graph.cast(last, random.pick({I64, I32, I32, F32, F32, U32, I8, Bool})));
    else if (function == Select)
      numbers.push_back(graph.select(graph.convert(random.pick(numbers), Bool), last, other()));
    else if (getInfo(function).operandCount == 1)
      numbers.push_back(graph.map(function, {last}));
    else
      numbers.push_back(random.percent(70) ? graph.map(function, {last, other()})
                                           : graph.map(function, {other(), last}));
  }
  values.push_back(numbers.back());
  return random.percent(50) ? numbers.back()
                            : graph.add(x, graph.convert(numbers.back(), elementTypeOf(x)));
}

} // namespace tenon::fuzz
