// The families that keep a tensor from one call to the next.
#include "test/fuzz/graphs/Generator.h"

namespace tenon::fuzz {

Expr Generator::addGrowingSymbol(const Expr &growth) {
  Expr past = addSymbol([&](const DimValues &) { return random.pick({0, 1, 2, 7, 16, 30}); });
  // Now and then the longest run finds the state full.
  int64_t limit =
      std::max({getMost(past + growth) + random.pick({-1, 0, 0, 1, 5}), getMost(past), int64_t(1)});
  limits.set(past.str(), builder.getI64IntegerAttr(limit));
  // The caller does not know it, so no other input may have it.
  symbols.pop_back();
  return past;
}

Value Generator::appendToState(Value items, int64_t axis, const Expr &past) {
  Shape shape(shapeOf(items));
  if (graph.hasFailed() || !llvm::all_of(shape, isPlain))
    return graph.fail("a state cannot have this shape");
  shape[axis] = past;
  Value state = input(elementTypeOf(items), shape), next = graph.concat({state, items}, axis);
  states.push_back({state, next});
  return next;
}

Value Generator::cache(Value x) {
  if (regionDepth > 0 || rankOf(x) == 0)
    return nullptr;
  int64_t axis = random.below(rankOf(x));
  Expr past = addGrowingSymbol(shapeOf(x)[axis]);
  Value all = appendToState(x, axis, past);
  if (graph.hasFailed())
    return nullptr;
  // These write the whole of the next value.
  if (random.percent(15)) {
    Expr length = shapeOf(all)[axis], kept = min(length, std::max<int64_t>(getMost(past), 1));
    states.back().next = graph.sliceAxis(all, axis, length - kept, kept);
  } else if (random.percent(15)) {
    states.back().next = graph.add(all, all);
  }
  // Other operands would need inputs with the extent that grows.
  finalValues.push_back(random.percent(50) ? all : states.back().current);
  Value y = graph.reduce(pickReduction(elementTypeOf(x)), all, axis);
  return random.percent(50) ? y : graph.add(x, y);
}

Value Generator::recurrence(Value x) {
  if (regionDepth > 0 || rankOf(x) > TENON_MAX_RANK || !llvm::all_of(shapeOf(x), isPlain))
    return nullptr;
  Value state = input(elementTypeOf(x), shapeOf(x));
  states.push_back({state});
  values.push_back(state);
  if (rankOf(x) == 0 || random.percent(75))
    return graph.map(pickReduction(elementTypeOf(x)), {state, x});
  // A window that slides.
  int64_t axis = random.below(rankOf(x));
  Expr extent = shapeOf(x)[axis], step = pickPart(extent);
  Value next = graph.concat(
      {graph.sliceAxis(state, axis, step, extent - step), graph.sliceAxis(x, axis, 0, step)}, axis);
  return states.back().next = graph.refine(next, shapeOf(x));
}

Value Generator::pickNextValue(Value state) {
  for (Value value : llvm::reverse(values))
    if (shapeOf(value) == shapeOf(state) && random.percent(60))
      return graph.convert(value, elementTypeOf(state));
  return state;
}

} // namespace tenon::fuzz
