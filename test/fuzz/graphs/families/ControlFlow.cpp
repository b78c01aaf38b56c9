// Branches and loops, and the extents and trip counts that reach the compiler only as data. The
// generator itself knows those, as it knows the dimensions.
#include "test/fuzz/graphs/Generator.h"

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
        return buildRegion(seeds, carried.getTypes(), random.between(carried.empty(), 1));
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

Value Generator::sized(Value x) {
  if (rankOf(x) == 0)
    return nullptr;
  int64_t axis = random.below(rankOf(x));
  Expr extent = shapeOf(x)[axis], length = pickPart(extent);
  auto define = [&](const Expr &value) {
    Expr size = graph.size(disguise(value), extent, "size");
    noteSize(size, value);
    return size;
  };
  Expr count = define(length), start = random.percent(30) ? define(extent - length) : 0;
  Value part = graph.sliceAxis(x, axis, start, count);
  if (regionDepth == 0)
    return part;
  // A size cannot leave its region.
  Shape low(rankOf(x)), high = low;
  (random.percent(50) ? low : high)[axis] = extent - count;
  part = graph.refine(map(part), shapeOf(part));
  return graph.refine(graph.pad(part, operand(elementTypeOf(part), {}), low, high), shapeOf(x));
}

Value Generator::loopWhile(Value x) {
  if (regionDepth >= 2)
    return nullptr;
  Expr trips = pickExtent(4);
  std::optional<Expr> count = random.percent(70) ? std::optional(pickExtent(4)) : std::nullopt;
  bool stacks = count && regionDepth == 0 && random.percent(60);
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
    noteSize(shapeOf(results.back())[0], min(trips, *count));
  llvm::append_range(values, llvm::drop_end(results));
  return results.back();
}

} // namespace tenon::fuzz
