// The layers of real networks, in the shapes that their optimizations need and chance would not
// find.
#include "compiler/dialect/Attention.h"
#include "compiler/import/decompose/Movement.h"
#include "compiler/import/decompose/Quantized.h"
#include "compiler/import/decompose/Windows.h"
#include "test/fuzz/graphs/Generator.h"

namespace tenon::fuzz {

using enum Function;
using enum ElementType;

Expr Generator::pickBetween(int64_t low, int64_t high) {
  if (runs.size() == 1 || random.percent(50))
    return random.between(low, high);
  return addSymbol([&](const DimValues &dims) {
    return &dims == &runs.back() ? random.between(0, 2) : random.between(low, high);
  });
}

Value Generator::layer(Value x, Arithmetic arithmetic, ShapeRef filter,
                       llvm::function_ref<Value(Value, Value)> multiply) {
  const Expr &columns = filter.back();
  if (arithmetic == Arithmetic::Float) {
    ElementType type = elementTypeOf(x);
    Value y = multiply(x, random.percent(90) ? weights(type, filter) : input(type, filter));
    // A bias, and what a batch norm becomes.
    for (Function function : {Add, Sub, random.pick({Mul, Div}), Add})
      if (random.percent(function == Add ? 50 : 25))
        y = graph.map(function, {y, weights(type, columns)});
    return random.percent(70) ? activation(y) : y;
  }

  ElementType type = elementTypeOf(x);
  auto pickZeroPoint = [&] { return random.between(0, 12) + (type == U8 ? 0 : -6); };
  Value zeroPoint = graph.scalar(type, double(pickZeroPoint())), bytes = weights(I8, filter);
  Value filterZeroPoint = random.percent(20) ? weights(I8, {}) : nullptr;
  SmallVector<double> scales(random.percent(50) ? columns.getConstantTerm() : 1);
  for (double &scale : scales)
    scale = float(0.002 + random.fraction() * 0.1);
  Value bias = weights(I32, columns);
  if (arithmetic == Arithmetic::FixedPoint) {
    Value sums = multiply(removeZeroPoint(graph, x, zeroPoint),
                          removeZeroPoint(graph, bytes, filterZeroPoint));
    int64_t zero = pickZeroPoint(), lowest = random.percent(50) ? zero : type == U8 ? 0 : -128;
    return requantize(graph, graph.add(sums, bias), scales,
                      {type, zero, lowest, type == U8 ? 255 : 127});
  }
  Value scale = graph.scalar(F32, random.pick({0.25, 0.037}));
  Value filterScale =
      graph.convert(graph.constant(HostTensor::from<double>(F64, std::ssize(scales), scales)), F32);
  Value y = multiply(dequantize(graph, x, scale, zeroPoint),
                     dequantize(graph, bytes, filterScale, filterZeroPoint));
  if (random.percent(60))
    y = graph.add(
        y, dequantize(graph, graph.map(Rem, {bias, 500}), graph.mul(scale, filterScale), nullptr));
  if (random.percent(50))
    y = graph.map(Max, {y, 0.0});
  return quantize(graph, graph.div(y, random.pick({0.25, 0.037})), zeroPoint, type);
}

std::pair<Value, Generator::Arithmetic> Generator::startLayers(ShapeRef shape) {
  if (random.percent(30))
    return {operand(random.pick({I8, U8}), shape, 1),
            random.pick({Arithmetic::Dequantized, Arithmetic::FixedPoint})};
  return {operand(isFloat(mainType) ? mainType : F32, shape, 1), Arithmetic::Float};
}

Value Generator::perceptron(Value) {
  int64_t width = random.between(3, 24);
  Shape shape{pickBetween(1, random.pick({3, 60, 220})), width};
  if (random.percent(25))
    shape.insert(shape.begin(), pickBetween(1, 3));
  auto [start, arithmetic] = startLayers(shape);
  Value x = start;
  // Bands need a middle that is wider than both ends.
  for (int64_t columns : {random.between(width + 1, 70), width})
    x = layer(x, arithmetic, Shape{graph.extent(x, -1), columns},
              [&](Value lhs, Value rhs) { return graph.matmul(lhs, rhs); });
  return arithmetic == Arithmetic::Float && random.percent(40) ? graph.add(x, start) : x;
}

Value Generator::attention(Value) {
  ElementType type = isFloat(mainType) ? mainType : F32;
  int64_t heads = random.between(1, 3), depth = random.pick({2, 4, 8, 8, 11, 16});
  bool hasCache = regionDepth == 0 && random.percent(30);
  Expr batch = random.percent(70) ? 1 : pickBetween(1, 2);
  Expr queries = hasCache ? pickBetween(1, 4) : pickBetween(2, random.pick({20, 130}));
  Expr length = hasCache ? queries : pickBetween(depth + 1, 48);
  bool isOp = random.percent(40);
  auto split = [&](const Expr &rows, int64_t heads) {
    return random.percent(50) ? input(type, {batch, heads, rows, depth})
                              : graph.moveAxis(input(type, {batch, rows, heads, depth}), 2, 1);
  };
  int64_t groupSize = random.pick({1, 1, 2, 3});
  Value query = split(queries, heads * groupSize), keys = split(length, heads),
        items = split(length, heads);
  if (hasCache) {
    Expr past = addGrowingSymbol(length);
    keys = appendToState(keys, 2, past);
    items = appendToState(items, 2, past);
  }
  if (isOp && !graph.hasFailed()) {
    Attention whole{query, keys, items, {{Mul, 0, {graph.scalar(F32, 0.3)}}}};
    if (random.percent(25))
      whole.changes.push_back({Tanh});
    if (random.percent(40))
      whole.changes.push_back(
          {Add, random.below(2), {operand(type, narrow(whole.getScoreShape()), 1)}});
    if (random.percent(60))
      whole.last = random.between(-2, 20);
    if (random.percent(30))
      whole.first = random.between(-40, 0);
    whole.blind = random.pick({Blind::NaN, Blind::Zero, Blind::Zero});
    return whole.build(graph);
  }
  keys = graph.moveAxis(repeat(graph, keys, 1, groupSize), 2, 3);
  items = repeat(graph, items, 1, groupSize);
  Value scores = random.percent(50) ? graph.matmul(query, graph.mul(keys, 0.3))
                                    : graph.div(graph.matmul(query, keys), 3);
  if (graph.hasFailed())
    return nullptr;
  ShapeRef grid = shapeOf(scores).take_back(2);
  if (random.percent(35))
    scores =
        graph.select(graph.map(Le, {graph.iota(grid, 1), graph.iota(grid, 0)}), scores, -INFINITY);
  if (random.percent(30))
    scores = graph.add(scores, operand(type, narrow(shapeOf(scores)), 1));
  Value y = graph.matmul(softmaxAlong(scores, 3, false), items);
  return random.percent(50) ? y : mergeAxes(graph, graph.moveAxis(y, 1, 2), 2, 2);
}

Window Generator::pickWindow(Value image, int64_t size) {
  Window window;
  int64_t stride = random.pick({1, 1, 1, 2}), dilation = random.percent(8) ? 2 : 1;
  for (const Expr &extent : spatialShapeOf(image)) {
    window.sizes.push_back(random.percent(90) ? size : random.between(1, 4));
    window.strides.push_back(stride);
    window.dilations.push_back(dilation);
    int64_t reach = window.getSpan(window.getRank() - 1) - 1;
    bool isPadded = getLeast(extent) <= reach || random.percent(75);
    window.low.push_back(isPadded ? reach / 2 : 0);
    window.high.push_back(isPadded ? reach - reach / 2 : 0);
  }
  return window;
}

Value Generator::image(Value) {
  auto pickChannels = [&] { return random.pick({3, 8, 12, 16, 16, 17, 24, 32, 40}); };
  Shape shape{random.percent(80) ? 1 : pickBetween(1, 2), pickBetween(4, 22)};
  if (random.percent(85))
    shape.push_back(pickBetween(4, 22));
  shape.push_back(pickChannels());
  auto [x, arithmetic] = startLayers(shape);
  // Importers put the channels last for each layer, and back again.
  bool isChannelsFirst = random.percent(30);
  if (isChannelsFirst)
    x = graph.moveAxis(x, -1, 1);
  auto inLayout = [&](Value value, llvm::function_ref<Value(Value)> apply) {
    return isChannelsFirst ? graph.moveAxis(apply(graph.moveAxis(value, 1, -1)), -1, 1)
                           : apply(value);
  };
  for (int64_t count = random.pick({1, 1, 2, 3}); count > 0 && !graph.hasFailed(); --count) {
    Value y = inLayout(x, [&, arithmetic = arithmetic](Value pixels) {
      Window window = pickWindow(pixels, random.pick({1, 2, 3, 3, 3, 3, 3, 5}));
      if (random.percent(10))
        return poolWindows(graph, Max, pixels, window);
      int64_t channels = shapeOf(pixels).back().getConstantTerm();
      int64_t groups = random.percent(25) ? channels : 1;
      Shape filter = toShape(window.sizes);
      filter.append(
          {channels / groups, groups > 1 || random.percent(40) ? channels : pickChannels()});
      return layer(pixels, arithmetic, filter,
                   [&](Value lhs, Value rhs) { return convolve(graph, lhs, rhs, window, groups); });
    });
    x = y.getType() == x.getType() && random.percent(40) ? graph.add(x, y) : y;
  }
  return x;
}

} // namespace tenon::fuzz
