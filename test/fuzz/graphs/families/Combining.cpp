// The families that combine the elements of one tensor.
#include "compiler/import/decompose/Statistics.h"
#include "test/fuzz/graphs/Generator.h"

namespace tenon::fuzz {

using enum Function;

Function Generator::pickReduction(ElementType type) {
  return isComplex(type) ? random.pick({Add, Add, Mul})
                         : random.pick({Add, Add, Add, Max, Max, Min, Mul});
}

Value Generator::reduce(Value x) {
  SmallVector<int64_t> axes = pickAxes(rankOf(x));
  Value result = graph.reduce(pickReduction(elementTypeOf(x)), x, axes);
  if (random.percent(25))
    return graph.add(x, result);
  return random.percent(50) ? graph.squeeze(result, axes) : result;
}

Value Generator::pool(Value x) {
  int64_t rank = rankOf(x);
  SmallVector<int64_t> window(rank, 1), strides = window, dilations = window;
  Shape low(rank), high(rank);
  for (int64_t axis : pickAxes(rank)) {
    window[axis] = random.pick({1, 2, 2, 3, 3, 5});
    strides[axis] = random.pick({1, 1, 2, 2, 3});
    dilations[axis] = random.pick({1, 1, 1, 2});
    int64_t reach = (window[axis] - 1) * dilations[axis];
    if (getLeast(shapeOf(x)[axis]) <= reach || random.percent(40))
      std::tie(low[axis], high[axis]) = std::pair(reach / 2, reach - reach / 2);
  }
  return graph.pool(pickReduction(elementTypeOf(x)),
                    graph.pad(x, operand(elementTypeOf(x), {}), low, high), window, strides,
                    dilations);
}

Value Generator::softmax(Value x) {
  if (rankOf(x) == 0)
    return nullptr;
  int64_t axis = pickAxes(rankOf(x))[0];
  return softmaxAlong(toFloat(x), axis, random.percent(30));
}

Value Generator::softmaxAlong(Value x, int64_t axis, bool isLog) {
  if (random.percent(65))
    return graph.softmax(x, axis, isLog);
  // As exporters spell it out.
  Value shifted = graph.sub(x, graph.reduce(Max, x, axis)), powers = graph.map(Exp, {shifted});
  Value sum = graph.reduce(Add, powers, axis);
  if (isLog)
    return graph.sub(shifted, graph.map(Log, {sum}));
  return random.percent(70) ? graph.div(powers, sum) : graph.mul(powers, graph.div(1, sum));
}

Value Generator::normalize(Value x) {
  if (rankOf(x) == 0)
    return nullptr;
  SmallVector<int64_t> axes = pickAxes(rankOf(x));
  constexpr double epsilon = 0x1p-7;
  bool isCentered = random.percent(60);
  x = toFloat(x);
  if (random.percent(60))
    return epilogue(graph.normalize(x, axes, epsilon, isCentered));
  // As exporters spell it out.
  if (isCentered)
    x = graph.sub(x, mean(graph, x, axes));
  Value square = random.percent(50) ? graph.mul(x, x) : graph.map(Pow, {x, 2});
  Value variance = graph.add(mean(graph, square, axes), epsilon);
  if (random.percent(25))
    return epilogue(graph.mul(x, graph.map(Pow, {variance, -0.5})));
  Value root = graph.map(Sqrt, {variance});
  return epilogue(random.percent(50) ? graph.div(x, root) : graph.mul(x, graph.div(1, root)));
}

} // namespace tenon::fuzz
