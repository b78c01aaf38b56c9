// Interval analysis of integer tensors, and the sizes that it allows. Sizes are checked at run
// time, so a bound that overflow has made wrong gives an error status and nothing worse.
#include "compiler/import/decompose/DataExtents.h"

#include "compiler/import/decompose/Activations.h"
#include "compiler/import/decompose/Selection.h"

namespace tenon {
namespace {

using enum Function;
using Bound = std::optional<Expr>;

constexpr int maxDepth = 64;
constexpr int64_t maxListLength = 64;
/// Memory is set aside for a bound, so one as large as this is no better than none.
constexpr int64_t useless = INT32_MAX;

Bound both(const Bound &a, const Bound &b, llvm::function_ref<Expr(Expr, Expr)> combine) {
  return a && b ? Bound(combine(*a, *b)) : std::nullopt;
}

Bound either(const Bound &a, const Bound &b, llvm::function_ref<Expr(Expr, Expr)> combine) {
  return a && b ? combine(*a, *b) : a ? a : b;
}

Bounds join(const Bounds &a, const Bounds &b) {
  return {both(a.low, b.low, min), both(a.high, b.high, max)};
}

bool isNonNegative(const Bounds &bounds) { return bounds.low && provablyNonNegative(*bounds.low); }

bool keepsWholeNumbers(MapOp map) {
  return map.getFunction() == Cast && isInteger(elementTypeOf(map.getInputs()[0])) &&
         getByteSize(elementTypeOf(map)) >= 4;
}

/// The element that this one is a copy of.
Element findSource(Element element) {
  for (;;) {
    Element source = resolveViews(element);
    if (!getStaticShape(source.index) || !getStaticShape(shapeOf(source.tensor)))
      return element;
    element = source;
    if (auto map = element.tensor.getDefiningOp<MapOp>(); map && keepsWholeNumbers(map)) {
      element.tensor = map.getInputs()[0];
      continue;
    }
    auto concat = element.tensor.getDefiningOp<ConcatOp>();
    if (!concat)
      return element;
    Expr &coordinate = element.index[concat.getAxis()];
    for (Value piece : concat.getInputs()) {
      element.tensor = piece;
      Expr length = shapeOf(piece)[concat.getAxis()];
      if (provablyLess(coordinate, length))
        break;
      coordinate = coordinate - length;
    }
  }
}

Element getEntry(Value list, int64_t position) {
  return findSource({list, reshapeIndex(Expr(position), elementCountOf(list), shapeOf(list))});
}

int64_t getPosition(const Element &element) {
  return dot(element.index, rowMajorStrides(shapeOf(element.tensor))).getConstantTerm();
}

} // namespace

Bounds DataExtents::findBoundsOfMap(MapOp map, int depth) {
  ValueRange inputs = map.getInputs();
  Function function = map.getFunction();
  Bounds x = findBounds(inputs[function == Select], depth), y = findBounds(inputs.back(), depth);
  switch (function) {
  case Cast:
  case Floor:
  case Ceil:
  case Round:
    return x;
  case Select:
    return join(x, y);
  case Min:
    return {both(x.low, y.low, min), either(x.high, y.high, min)};
  case Max:
    return {either(x.low, y.low, max), both(x.high, y.high, max)};
  case Add:
    return {both(x.low, y.low, std::plus()), both(x.high, y.high, std::plus())};
  case Neg:
    x = {0, 0};
    [[fallthrough]];
  case Sub:
    return {both(x.low, y.high, std::minus()), both(x.high, y.low, std::minus())};
  case Mul:
    if (!isNonNegative(x) || !isNonNegative(y))
      return {};
    return {*x.low * *y.low, both(x.high, y.high, std::multiplies())};
  case Div:
    return isNonNegative(x) && y.low && provablyLess(0, *y.low) ? Bounds{0, x.high} : Bounds();
  case Mod:
    return isNonNegative(y) ? Bounds{0, y.high} : Bounds();
  default:
    return {};
  }
}

Bounds DataExtents::findBounds(Value value, int depth) {
  if (elementTypeOf(value) == ElementType::Bool)
    return {0, 1};
  Operation *op = value.getDefiningOp();
  if (!op || ++depth > maxDepth)
    return {};
  if (auto found = bounds.find(value); found != bounds.end())
    return found->second;
  Bounds result;
  bool isShort = provablyLessEqual(elementCountOf(value), maxListLength);
  std::optional<Shape> exprs = isShort ? known.getExprs(value) : std::nullopt;
  if (exprs && !exprs->empty()) {
    result = {exprs->front(), exprs->front()};
    for (const Expr &expr : *exprs)
      result = join(result, {expr, expr});
  } else if (auto iota = dyn_cast<IotaOp>(op)) {
    result = {0, shapeOf(value)[iota.getAxis()] - 1};
  } else if (auto map = dyn_cast<MapOp>(op)) {
    result = findBoundsOfMap(map, depth);
  } else if (isa<View, GatherOp>(op)) {
    result = findBounds(op->getOperand(0), depth);
  } else if (isa<ConcatOp, PadOp>(op)) {
    result = findBounds(op->getOperand(0), depth);
    for (Value piece : op->getOperands().drop_front())
      result = join(result, findBounds(piece, depth));
  } else if (auto reduce = dyn_cast<ReduceOp>(op); reduce && reduce.getFunction() != Mul) {
    result = findBounds(reduce.getInput(), depth);
    if (reduce.getFunction() == Add)
      for (int64_t axis : reduce.getAxes())
        for (Bound *bound : {&result.low, &result.high})
          *bound = both(*bound, shapeOf(reduce.getInput())[axis], std::multiplies());
  }
  for (Bound *bound : {&result.low, &result.high})
    if (*bound && (dependsOnIteration(graph, **bound) ||
                   llvm::AbsoluteValue((*bound)->evaluateAt(1)) >= useless))
      bound->reset();
  return bounds[value] = result;
}

std::optional<Expr> DataExtents::getKnown(const Element &element) {
  std::optional<Shape> exprs = known.getExprs(element.tensor);
  return exprs ? Bound((*exprs)[getPosition(element)]) : std::nullopt;
}

std::optional<Expr> DataExtents::getKnownEntry(Value vector, int64_t position) {
  return getKnown(getEntry(vector, position));
}

Expr DataExtents::define(const Element &element, const Bounds &range) {
  auto [entry, isNew] = defined.try_emplace({element.tensor, getPosition(element)});
  if (!isNew)
    return entry->second;
  // Beside its value, the symbol is in scope wherever that is.
  mlir::OpBuilder::InsertionGuard guard(graph.getOpBuilder());
  graph.getOpBuilder().setInsertionPointAfterValue(element.tensor);
  Value flat = flatten(graph, element.tensor);
  Value number = graph.convert(pick(graph, flat, 0, getPosition(element)), ElementType::I64);
  Expr low = min(*range.low, 0);
  return entry->second = low + graph.size(graph.sub(number, graph.dim(low)),
                                          max(*range.high - low, 0), "count");
}

std::optional<Shape> DataExtents::getExprs(Value list) {
  std::optional<int64_t> length = elementCountOf(list).getConstant();
  if (!length || *length > maxListLength || !getStaticShape(shapeOf(list)))
    return std::nullopt;
  auto entries = llvm::map_to_vector(llvm::seq(*length),
                                     [&](int64_t position) { return getEntry(list, position); });
  for (const Element &entry : entries)
    if (Bounds range = findBounds(entry.tensor);
        !isInteger(elementTypeOf(entry.tensor)) || (!getKnown(entry) && !(range.low && range.high)))
      return std::nullopt;
  return llvm::map_to_vector<4>(entries, [&](const Element &entry) {
    std::optional<Expr> expr = getKnown(entry);
    return expr ? *expr : define(entry, findBounds(entry.tensor));
  });
}

Value DataExtents::findNonZeroOnce(Value input) {
  Value &found = nonZeros[input];
  mlir::Region *here = graph.getOpBuilder().getBlock()->getParent();
  if (!found || !found.getParentRegion()->isAncestor(here))
    found = findNonZero(graph, input);
  return found;
}

Value DataExtents::sliceWindow(Value input, int64_t axis, const Expr &start, const Expr &width,
                               int64_t step) {
  Expr count = ceilDiv(width, step),
       first = withCounterRanges(start, graph.getOpBuilder().getBlock());
  if (provablyNonNegative(first) &&
      provablyLess(first + (count - 1) * step, graph.extent(input, axis)))
    return graph.sliceAxis(input, axis, start, count, step);
  Value window = sliceBetweenValues(graph, input, axis, graph.dim(start), graph.dim(start + width),
                                    step, std::nullopt, EarlyStart::TakesFirst);
  if (StringRef size = graph.extent(window, axis).getSymbol(); !size.empty())
    wholeWindows[size] = count;
  return window;
}

Shape DataExtents::withWholeWindows(ShapeRef shape) const {
  return llvm::map_to_vector<4>(shape, [&](const Expr &extent) {
    return extent.substitute([&](const Atom &atom) {
      return wholeWindows.contains(atom.name) ? Bound(wholeWindows.at(atom.name)) : std::nullopt;
    });
  });
}

Value sliceBetweenValues(GraphBuilder &graph, Value input, int64_t axis, Value start, Value end,
                         int64_t step, const std::optional<Expr> &knownStart, EarlyStart early) {
  if (step == 0)
    return graph.fail("the step on axis {0} is 0", axis);
  step = std::clamp<int64_t>(step, -INT32_MAX, INT32_MAX);
  Expr length = graph.extent(input, axis);
  auto locate = [&](Value bound, int64_t lowest) {
    bound = graph.select(graph.map(Lt, {bound, 0}), graph.add(bound, graph.dim(length)), bound);
    return clamp(graph, bound, double(lowest), graph.dim(length - (step < 0 ? 1 : 0)));
  };
  Value first = locate(start, getLowestStart(step, early)), stop = locate(end, step < 0 ? -1 : 0);
  Value distance = graph.map(Max, {step > 0 ? graph.sub(stop, first) : graph.sub(first, stop), 0});
  auto stride = double(std::abs(step));
  Expr count = graph.size(graph.div(graph.add(distance, stride - 1), stride),
                          ceilDiv(length, std::abs(step)), "length");
  bool isPlain = knownStart && step > 0 && provablyNonNegative(*knownStart) &&
                 !dependsOnIteration(graph, *knownStart);
  Expr offset =
      isPlain ? min(*knownStart, length) : graph.size(graph.map(Max, {first, 0}), length, "start");
  return graph.sliceAxis(input, axis, offset, count, step);
}

} // namespace tenon
