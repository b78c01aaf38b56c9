// Branches and loops, and the extents and trip counts that reach the compiler only as data. The
// generator itself knows those, as it knows the dimensions.
#include "test/fuzz/graphs/Generator.h"

#include "compiler/dialect/Compounds.h"

namespace tenon::fuzz {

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
  Expr count = scans ? shapeOf(x)[0] : random.percent(70) ? pickExtent(4) : pickPart(pickExtent(8));
  SmallVector<Value> initial;
  for (int64_t carried = random.between(0, 2); carried > 0; --carried)
    initial.push_back(operand(elementTypeOf(x), shapeOf(x).drop_front(scans)));
  SmallVector<Value> results =
      graph.loop(count, initial, [&](const Expr &iteration, ValueRange carried) {
        SmallVector<Value> seeds(carried);
        Value item = scans ? graph.squeeze(graph.sliceAxis(x, 0, iteration, 1), 0)
                           : graph.add(x, graph.convert(graph.dim(iteration), elementTypeOf(x)));
        seeds.push_back(carried.empty() ? item : graph.add(item, carried[0]));
        if (carried.empty() || random.percent(75))
          return buildRegion(seeds, carried.getTypes(), random.between(carried.empty(), 1));
        // A scatter may change the carried value in place, whatever else reads the old or the new.
        seeds = {item, gather(carried[0])};
        Value changed = scatter(carried[0]);
        seeds.append({changed, random.percent(30) ? carried[0] : item});
        llvm::erase(seeds, nullptr);
        SmallVector<Value> yielded = buildRegion(seeds, carried.getTypes(), 1);
        if (changed)
          yielded[0] = changed;
        return yielded;
      });
  if (results.empty())
    return nullptr;
  llvm::append_range(values, llvm::drop_end(results));
  return results.back();
}

Value Generator::disguise(const Expr &value) {
  return graph.select(input(ElementType::Bool, {}), graph.dim(value), graph.dim(value));
}

void Generator::noteSize(const Expr &size, const Expr &value) {
  if (const Atom *symbol = size.getAtom(); symbol && !isPlain(size))
    for (DimValues &dims : runs) {
      int64_t number = valueOf(value, dims);
      dims[symbol->name] = number;
    }
}

Expr Generator::defineSize(const Expr &value, const std::optional<Expr> &limit) {
  Expr size = graph.size(disguise(value), limit, "size");
  noteSize(size, value);
  return size;
}

Value Generator::confine(Value part, Value x, int64_t axis) {
  if (regionDepth == 0 || graph.hasFailed())
    return part;
  Expr extent = shapeOf(x)[axis], length = shapeOf(part)[axis], kept = min(length, extent);
  part = graph.refine(map(part), shapeOf(part));
  part = graph.sliceAxis(part, axis, length - kept, kept);
  Shape low(rankOf(x)), high = low;
  (random.percent(50) ? low : high)[axis] = extent - kept;
  return graph.refine(graph.pad(part, operand(elementTypeOf(part), {}), low, high), shapeOf(x));
}

Value Generator::sized(Value x) {
  if (rankOf(x) == 0)
    return nullptr;
  int64_t axis = random.below(rankOf(x));
  Expr extent = shapeOf(x)[axis], length = pickPart(extent);
  auto define = [&](const Expr &value) {
    return defineSize(value, random.percent(70) ? std::optional(extent) : std::nullopt);
  };
  Expr count = define(length), start = random.percent(30) ? define(extent - length) : 0;
  graph.require(extent - start - count, "the slice ends at {0}", start + count);
  return confine(graph.sliceAxis(x, axis, start, count), x, axis);
}

Value Generator::stretched(Value x) {
  if (rankOf(x) == 0)
    return nullptr;
  int64_t axis = random.below(rankOf(x));
  Shape low(rankOf(x)), high = low;
  (random.percent(50) ? low : high)[axis] = defineSize(pickExtent(12), std::nullopt);
  return confine(graph.pad(x, operand(elementTypeOf(x), {}), low, high), x, axis);
}

Value Generator::ragged(Value x) {
  if (regionDepth >= 2 || rankOf(x) == 0)
    return nullptr;
  int64_t axis = random.below(rankOf(x));
  Expr extent = shapeOf(x)[axis], count = pickExtent(6), isOdd = count - floorDiv(count, 2) * 2;
  Expr lengths[] = {pickPart(extent), extent + pickPart(extent)};
  auto branch = [&](const Expr &length) -> SmallVector<Value> {
    ++regionDepth;
    Value twice =
        graph.concat({x, graph.convert(graph.refine(map(x), shapeOf(x)), elementTypeOf(x))}, axis);
    Expr own = length;
    if (random.percent(40)) {
      own = defineSize(length, random.percent(50) ? std::optional(extent * 2) : std::nullopt);
      graph.require(extent * 2 - own, "the slice ends at {0}", own);
    }
    --regionDepth;
    return {graph.sliceAxis(twice, axis, 0, own)};
  };
  SmallVector<Value> results = graph.ifElse(
      graph.map(Function::Eq, {disguise(isOdd), 1}), [&] { return branch(lengths[0]); },
      [&] { return branch(lengths[1]); });
  if (graph.hasFailed())
    return nullptr;
  if (Expr chosen = shapeOf(results[0])[axis]; chosen != lengths[0])
    noteSize(chosen, isOdd * lengths[0] + (1 - isOdd) * lengths[1]);
  return confine(results[0], x, axis);
}

Value Generator::growing(Value x) {
  if (regionDepth >= 2 || rankOf(x) == 0)
    return nullptr;
  int64_t axis = random.below(rankOf(x)), step = random.between(1, 2);
  bool shrinks = random.percent(30);
  Expr first = shapeOf(x)[axis], count = pickExtent(4);
  Expr room = shrinks ? first : first + count * step;
  auto pack = [&](Value value) -> SmallVector<Value> {
    Expr extent = graph.extent(value, axis);
    value = padAxis(graph, value, axis, 0, max(room - extent, 0));
    return {graph.sliceAxis(value, axis, 0, room), graph.dim(extent)};
  };
  SmallVector<Value> results = graph.loop(count, pack(x), [&](const Expr &, ValueRange carried) {
    // No input can have an extent that differs between iterations, so the map takes the padding
    // too.
    Value whole = graph.refine(map(carried[0]), shapeOf(carried[0]));
    Expr now = graph.size(carried[1], room, "carried"), cut = min(now, step);
    Value part = graph.sliceAxis(graph.convert(whole, elementTypeOf(x)), axis, 0, now);
    if (graph.hasFailed())
      return SmallVector<Value>(carried);
    Function function = pickReduction(elementTypeOf(x));
    Value summary = graph.reduce(function, part, axis);
    Shape added(shapeOf(x));
    added[axis] = step;
    return pack(shrinks
                    ? graph.sliceAxis(graph.map(function, {part, summary}), axis, cut, now - cut)
                    : graph.concat({part, graph.broadcast(summary, added)}, axis));
  });
  if (graph.hasFailed())
    return nullptr;
  Expr last = graph.size(results[1], room, "carried");
  noteSize(last, shrinks ? max(first - count * step, 0) : room);
  return confine(graph.sliceAxis(results[0], axis, 0, last), x, axis);
}

Value Generator::loopWhile(Value x) {
  if (regionDepth >= 2)
    return nullptr;
  Expr trips = pickExtent(4);
  std::optional<Expr> count = random.percent(70) ? std::optional(pickExtent(4)) : std::nullopt;
  bool stacks = regionDepth == 0 && random.percent(60);
  Value end = disguise(trips);
  auto continuesAt = [&](const Expr &step) {
    return graph.map(Function::Lt, {graph.dim(step), end});
  };
  SmallVector<Value> results =
      graph.loopWhile(count, {continuesAt(0), x}, [&](const Expr &iteration, ValueRange carried) {
        SmallVector<Value> yielded = buildRegion(carried[1], x.getType(), stacks);
        yielded.insert(yielded.begin(), continuesAt(iteration + 1));
        return yielded;
      });
  if (graph.hasFailed())
    return nullptr;
  if (stacks)
    noteSize(shapeOf(results.back())[0], count ? min(trips, *count) : trips);
  llvm::append_range(values, llvm::drop_end(results));
  return results.back();
}

} // namespace tenon::fuzz
