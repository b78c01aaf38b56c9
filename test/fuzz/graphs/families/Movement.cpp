// The families that move elements: views, joins, gathers and scatters.
#include "compiler/import/decompose/Movement.h"
#include "compiler/import/decompose/Padding.h"
#include "test/fuzz/graphs/Generator.h"

namespace tenon::fuzz {

Value Generator::reshape(Value x) {
  // Breaks the extents into factors, and groups those afresh.
  Shape factors, shape;
  for (const Expr &extent : shapeOf(x)) {
    int64_t divisor = random.pick({2, 2, 3, 4, 8});
    if (std::optional<Expr> rest = exactDiv(extent, divisor))
      factors.append(random.percent(50) ? Shape{*rest, divisor} : Shape{divisor, *rest});
    else
      factors.push_back(extent);
  }
  if (factors.size() > 1 && random.percent(20))
    std::swap(factors[random.below(std::ssize(factors))], factors.back());
  for (const Expr &factor : factors)
    if (shape.empty() || random.percent(55))
      shape.push_back(factor);
    else
      shape.back() *= factor;
  if (random.percent(25))
    shape.insert(shape.begin() + random.between(0, std::ssize(shape)), 1);
  return graph.reshape(x, shape);
}

Value Generator::transpose(Value x) {
  return rankOf(x) < 2 ? nullptr : graph.transpose(x, random.permutation(rankOf(x)));
}

Value Generator::slice(Value x) {
  for (int64_t axis : pickAxes(rankOf(x))) {
    Expr extent = graph.extent(x, axis), span = random.percent(25) ? extent : pickPart(extent);
    Expr start = random.percent(30) ? 0 : pickPart(extent - span);
    int64_t step = random.pick({1, 1, 1, 1, 2, 3, -1, -2});
    x = graph.sliceAxis(x, axis, step > 0 ? start : start + span - 1, ceilDiv(span, std::abs(step)),
                        step);
  }
  return x;
}

Value Generator::broadcast(Value x) {
  if (!llvm::is_contained(shapeOf(x), 1) || random.percent(30))
    x = graph.unsqueeze(x, random.between(0, rankOf(x)));
  Shape shape(shapeOf(x));
  for (Expr &extent : shape)
    if (extent == 1)
      extent = pickExtent(getRoom(shape));
  return graph.broadcast(x, shape);
}

Value Generator::concat(Value x) {
  // A new axis stacks the pieces: last, it interleaves them.
  if (rankOf(x) == 0 || random.percent(20))
    x = graph.unsqueeze(x, random.percent(60) ? rankOf(x) : random.between(0, rankOf(x)));
  int64_t axis = random.below(rankOf(x));
  int64_t count = random.percent(4) ? random.between(15, 20) : random.pick({1, 1, 1, 2, 3, 4});
  SmallVector<Value> pieces = {x};
  for (int64_t piece = 0; piece < count && !graph.hasFailed(); ++piece) {
    Shape shape(shapeOf(x));
    if (random.percent(50)) {
      shape[axis] = 1;
      shape[axis] = random.percent(8) ? 0 : pickExtent(getRoom(shape) / (2 * count));
    }
    Value value = operand(mix(elementTypeOf(x)), shape, count > 4 ? 2 : 0);
    if (count <= 4 && random.percent(30))
      value = graph.refine(map(value), shape);
    pieces.insert(pieces.begin() + random.between(0, std::ssize(pieces)), value);
  }
  return graph.concat(pieces, axis);
}

Value Generator::split(Value x) {
  if (rankOf(x) == 0)
    return nullptr;
  int64_t axis = random.percent(40) ? rankOf(x) - 1 : random.below(rankOf(x));
  int64_t count = random.between(2, 4);
  Expr rest = graph.extent(x, axis);
  Shape sizes;
  if (std::optional<Expr> size = exactDiv(rest, count)) {
    sizes.assign(count, *size);
  } else {
    for (; count > 1; --count)
      rest += -sizes.emplace_back(pickPart(rest));
    sizes.push_back(rest);
  }
  SmallVector<Value> parts = graph.split(x, axis, sizes);
  if (random.percent(45)) {
    llvm::append_range(values, llvm::drop_end(parts));
    return parts.back();
  }
  SmallVector<Value> changed;
  for (int64_t position : random.permutation(std::ssize(parts))) {
    Value part = parts[position];
    changed.push_back(random.percent(60) ? graph.refine(map(part), shapeOf(part)) : part);
  }
  return graph.concat(changed, axis);
}

Value Generator::pad(Value x) {
  Shape low(rankOf(x)), high(rankOf(x));
  for (int64_t axis : pickAxes(rankOf(x)))
    for (Expr *amount : {&low[axis], &high[axis]})
      *amount = random.percent(20) ? pickExtent(20) : random.between(-1, 3);
  return graph.pad(x, operand(elementTypeOf(x), {}), low, high);
}

std::tuple<SmallVector<int64_t>, SmallVector<Value>, Shape> Generator::pickIndexing(Value x) {
  SmallVector<int64_t> indexed = pickAxes(rankOf(x)), axes;
  Shape shape;
  for (auto [axis, extent] : llvm::enumerate(shapeOf(x))) {
    bool isIndexed = llvm::is_contained(indexed, int64_t(axis));
    axes.push_back(isIndexed ? -1 : std::ssize(shape));
    if (!isIndexed)
      shape.push_back(random.percent(15) ? pickPart(extent) : extent);
    else if (random.percent(85))
      shape.push_back(pickExtent(std::max<int64_t>(getMost(extent), 4)));
  }
  SmallVector<Value> tensors;
  for (auto [axis, extent] : llvm::zip(axes, shapeOf(x))) {
    if (axis >= 0)
      continue;
    // Most gathers take whole rows.
    Shape own(shape);
    for (int64_t shared : axes)
      if (shared >= 0 && random.percent(70))
        own[shared] = 1;
    tensors.push_back(indices(own, extent));
  }
  return {axes, tensors, shape};
}

Value Generator::gather(Value x) {
  auto [axes, tensors, shape] = pickIndexing(x);
  return graph.gather(x, tensors, axes, shape);
}

Value Generator::scatter(Value x) {
  auto [axes, tensors, shape] = pickIndexing(x);
  if (getRoom(shape) == 0)
    return nullptr;
  std::optional<Function> function;
  if (random.percent(60))
    function = pickReduction(elementTypeOf(x));
  return graph.scatter(function, x, operand(elementTypeOf(x), shape), tensors, axes);
}

Value Generator::shifts(Value x) {
  if (rankOf(x) == 0)
    return nullptr;
  ArrayRef shape = shapeOf(x);
  int64_t axis = llvm::find_if_not(shape, std::mem_fn(&Expr::isConstant)) - shape.begin();
  axis = axis < rankOf(x) ? axis : random.below(rankOf(x));
  llvm::StringSet<> dims;
  for (const Expr &symbol : symbols)
    dims.insert(symbol.getSymbol());
  for (int64_t layers = random.between(1, 6); layers > 0 && !graph.hasFailed(); --layers) {
    auto cut = [&](int64_t start, int64_t end, int64_t step = 1) {
      return sliceBetween(graph, x, axis, start, end, step);
    };
    constexpr int64_t far = 1 << 20;
    int64_t distance = random.between(1, 3), kind = random.below(4);
    // A shift of tokens and a roll give the extent back. The others make it longer to write.
    Value y = kind == 0   ? graph.concat({cut(0, distance), cut(0, -distance)}, axis)
              : kind == 1 ? graph.concat({cut(-distance, far), cut(0, -distance)}, axis)
              : kind == 2 ? graph.concat({cut(1, -1, distance + 1), cut(0, 5)}, axis)
                          : graph.concat({cut(-2, 0, -2), cut(distance, 9, 2)}, axis);
    if (kind < 2)
      y = graph.map(pickReduction(elementTypeOf(x)), {x, y});
    Shape named(shapeOf(y));
    named[axis] = namer.name(named[axis], dims);
    if (named[axis] != shapeOf(y)[axis])
      noteSize(named[axis], shapeOf(y)[axis]);
    x = graph.refine(y, named);
    // Sizes have no names, so what follows one must end before it is too long to work with.
    if (named[axis].countAtoms() > 32)
      break;
  }
  return x;
}

Value Generator::rearrange(Value x) {
  if (rankOf(x) == 0)
    return nullptr;
  int64_t axis = random.below(rankOf(x)), count = random.between(2, 3);
  Expr extent = shapeOf(x)[axis];
  switch (random.below(6)) {
  case 0:
    return tile(graph, x, axis, count);
  case 1:
    return repeat(graph, x, axis, count);
  case 2:
    return spread(graph, x, axis, count);
  case 3:
    return sliceBetween(graph, x, axis, random.between(-5, 5), random.between(-5, 20),
                        random.pick({1, 1, 2, -1}));
  case 4: {
    // Evenly spaced indices become a view.
    Expr length = pickPart(extent), start = pickPart(extent - length);
    return graph.take(
        x, graph.add(graph.iota(length, 0), graph.dim(random.percent(70) ? start : start - extent)),
        axis);
  }
  default:
    return padWithBorder(
        graph, x, axis, random.between(0, 3), random.between(0, 3),
        random.pick({Border::Edge, Border::Reflect, Border::Symmetric, Border::Wrap}));
  }
}

} // namespace tenon::fuzz
