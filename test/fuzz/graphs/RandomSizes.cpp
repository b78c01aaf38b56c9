// The families whose extents and trip counts reach the compiler only as data. The generator itself
// knows them, as it knows the dimensions.
#include "test/fuzz/graphs/Generator.h"

namespace tenon::fuzz {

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
