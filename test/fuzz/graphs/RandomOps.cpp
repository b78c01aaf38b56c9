// Applies one op of each family to a given value, with random attributes and other operands.
#include "test/fuzz/graphs/Generator.h"

#include "compiler/dialect/Reductions.h"

namespace tenon::fuzz {

using enum Function;

Value Generator::map(Value x) {
  ElementType type = elementTypeOf(x);
  Function function = Cast;
  while (getInfo(function).result == FunctionInfo::Given || !getInfo(function).accepts(type))
    function = random.percent(50) ? random.pick({Add, Add, Sub, Mul, Mul, Max, Min, Select})
                                  : random.pick(getAllFunctions()).function;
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
                                          ? other(ElementType::Bool)
                                          : graph.map(Lt, {x, other(type)}));
  return graph.map(function, operands);
}

Value Generator::cast(Value x) { return graph.cast(x, pickType()); }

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
  return graph.softmax(toFloat(x), axis, random.percent(30));
}

Value Generator::normalize(Value x) {
  if (rankOf(x) == 0)
    return nullptr;
  SmallVector<int64_t> axes = pickAxes(rankOf(x));
  return epilogue(graph.normalize(toFloat(x), axes, 0x1p-7, random.percent(60)));
}

Value Generator::epilogue(Value x) {
  if (graph.hasFailed() || rankOf(x) == 0 || getRoom(shapeOf(x)) == 0)
    return x;
  ElementType type = elementTypeOf(x);
  for (Function function : {Add, Mul})
    if (random.percent(35))
      x = graph.map(function, {x, constant(type, shapeOf(x).back())});
  if (random.percent(25))
    x = graph.add(x, operand(type, shapeOf(x)));
  return !isComplex(type) && random.percent(30) ? graph.map(Max, {x, 0.0}) : x;
}

Value Generator::matmul(Value x) {
  if (rankOf(x) == 0)
    return nullptr;
  bool isQuantized = random.percent(30);
  x = isQuantized ? quantized(x) : toNumber(x);
  ShapeRef shape = shapeOf(x);
  bool isLeft = rankOf(x) < 2 || random.percent(75);
  Expr depth = shape[shape.size() - (isLeft ? 1 : 2)];
  ShapeRef batch = shape.drop_back(std::min<size_t>(shape.size(), 2));
  Shape kept(shape);
  kept[shape.size() - (isLeft ? 1 : 2)] = 1;
  Shape other = random.percent(50) ? Shape() : random.percent(50) ? Shape(batch) : narrow(batch);
  Expr length = pickExtent(std::min(getRoom(kept), 4 * getRoom(product(other) * depth)));
  other.append(isLeft ? Shape{depth, length} : Shape{length, depth});
  ElementType type = mix(elementTypeOf(x));
  Value y = isQuantized                                ? quantizedOperand(elementTypeOf(x), other)
            : random.percent(35) && getRoom(other) > 0 ? constant(type, other)
                                                       : operand(type, other);
  return epilogue(isLeft ? graph.matmul(x, y) : graph.matmul(y, x));
}

Value Generator::conv(Value x) {
  if (rankOf(x) < 2 || rankOf(x) > 5)
    return nullptr;
  x = toNumber(rankOf(x) == 2 ? graph.unsqueeze(x, 0) : x);
  bool isQuantized = random.percent(30);
  if (isQuantized)
    x = quantized(x);
  // Importers put the channels last and back again.
  bool isChannelsFirst = random.percent(35);
  if (isChannelsFirst)
    x = graph.moveAxis(x, 1, -1);
  int64_t rank = rankOf(x);
  Expr channels = graph.extent(x, -1);
  int64_t groups = random.pick<int64_t>({1, 1, 2, 3, 4, channels.getConstant().value_or(1)});
  if (groups == 0 || !exactDiv(channels, groups))
    groups = 1;
  SmallVector<int64_t> strides, dilations;
  Shape filter, low(rank), high(rank);
  for (int64_t axis : llvm::seq<int64_t>(1, rank - 1)) {
    int64_t size = random.pick<int64_t>({1, 1, 2, 3, 3, 3, rank == 5 ? 2 : 5});
    filter.push_back(size);
    strides.push_back(random.pick({1, 1, 1, 2, 2, 3}));
    dilations.push_back(random.pick({1, 1, 1, 2}));
    int64_t reach = (size - 1) * dilations.back();
    if (getLeast(shapeOf(x)[axis]) <= reach || random.percent(50))
      std::tie(low[axis], high[axis]) = std::pair(reach - reach / 2, reach / 2);
  }
  filter.push_back(*exactDiv(channels, groups));
  int64_t room = std::min(getRoom(shapeOf(x).drop_back()), 4 * getRoom(filter)) / groups;
  filter.push_back(groups * (filter.back() == 1 && random.percent(60) ? 1 : pickExtent(room)));
  ElementType type = elementTypeOf(x);
  Value weights = isQuantized          ? quantizedOperand(type, filter)
                  : random.percent(65) ? constant(mix(type), filter)
                                       : operand(type, filter);
  Value y = epilogue(graph.conv(graph.pad(x, graph.scalar(type, 0), low, high), weights, strides,
                                dilations, groups));
  return isChannelsFirst ? graph.moveAxis(y, -1, 1) : y;
}

/// Repeats one of the ops behind `x` with another operand, so that weights and kernels are shared.
Value Generator::again(Value x) {
  Operation *op = x.getDefiningOp();
  while (op && op->getNumOperands() > 0 && !isContraction(op) && random.percent(65))
    op = op->getOperand(0).getDefiningOp();
  if (!op || op->getNumOperands() == 0 || op->getNumRegions() > 0)
    return nullptr;
  auto position = isa<GatherOp, ScatterOp>(op) ? 0 : random.below(op->getNumOperands());
  Value other = operand(elementTypeOf(op->getOperand(position)), shapeOf(op->getOperand(position)));
  Operation *copy = builder.clone(*op);
  copy->setOperand(position, other);
  return random.percent(50) ? copy->getResult(0) : graph.add(copy->getResult(0), op->getResult(0));
}

SmallVector<Value> Generator::buildRegion(ValueRange seeds, mlir::TypeRange types, int64_t extra) {
  size_t known = values.size();
  ++regionDepth;
  llvm::append_range(values, seeds);
  grow(random.between(0, 3));
  SmallVector<Value> yielded;
  for (mlir::Type demanded : types) {
    auto type = llvm::cast<TensorType>(demanded);
    Value value = operand(type.getElementType(), type.getShape());
    for (Value candidate : ArrayRef(values).drop_front(known))
      if (shapeOf(candidate) == type.getShape() && random.percent(70))
        value = candidate;
    if (random.percent(50))
      value = graph.refine(map(value), type.getShape());
    yielded.push_back(graph.convert(value, type.getElementType()));
  }
  for (; extra > 0; --extra)
    yielded.push_back(pickValue());
  --regionDepth;
  values.truncate(known);
  return yielded;
}

Value Generator::ifElse(Value x) {
  if (regionDepth >= 2)
    return nullptr;
  SmallVector<mlir::Type> types;
  Value condition = operand(ElementType::Bool, {});
  SmallVector<Value> results = graph.ifElse(
      condition,
      [&] {
        SmallVector<Value> yielded = buildRegion(x, {}, random.between(1, 2));
        llvm::append_range(types, ValueRange(yielded).getTypes());
        return yielded;
      },
      [&] { return buildRegion(x, types, 0); });
  if (results.empty())
    return nullptr;
  llvm::append_range(values, llvm::drop_end(results));
  return results.back();
}

Value Generator::loop(Value x) {
  if (regionDepth >= 2)
    return nullptr;
  bool scans = rankOf(x) > 0 && getMost(shapeOf(x)[0]) <= 16 && random.percent(60);
  Expr count = scans ? shapeOf(x)[0] : pickExtent(4);
  SmallVector<Value> initial;
  for (int64_t carried = random.between(0, 2); carried > 0; --carried)
    initial.push_back(operand(elementTypeOf(x), shapeOf(x).drop_front(scans)));
  SmallVector<Value> results =
      graph.loop(count, initial, [&](const Expr &iteration, ValueRange carried) {
        SmallVector<Value> seeds(carried);
        Value item = scans ? graph.squeeze(graph.sliceAxis(x, 0, iteration, 1), 0)
                           : graph.add(x, graph.convert(graph.dim(iteration), elementTypeOf(x)));
        seeds.push_back(carried.empty() ? item : graph.add(item, carried[0]));
        return buildRegion(seeds, carried.getTypes(), random.between(carried.empty(), 1));
      });
  if (results.empty())
    return nullptr;
  llvm::append_range(values, llvm::drop_end(results));
  return results.back();
}

} // namespace tenon::fuzz
