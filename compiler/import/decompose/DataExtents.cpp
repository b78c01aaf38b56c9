// Interval analysis of integer tensors, and the sizes that it allows. Sizes are checked at run
// time, so a bound that overflow has made wrong gives an error status and nothing worse.
#include "compiler/import/decompose/DataExtents.h"

#include "compiler/dialect/Constants.h"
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

/// A scalar as some element plus a constant.
std::pair<Element, Expr> splitOffset(Value scalar) {
  Element element = getEntry(scalar, 0);
  Expr offset;
  for (int depth = 0; depth < maxDepth; ++depth) {
    auto sum = element.tensor.getDefiningOp<MapOp>();
    std::optional<HostTensor> term =
        sum && sum.getFunction() == Add ? getSplat(sum.getInputs()[1]) : std::nullopt;
    if (!term || llvm::AbsoluteValue(term->getInteger(0)) >= useless)
      break;
    offset += term->getInteger(0);
    element = findSource({sum.getInputs()[0], element.index});
  }
  return {element, offset};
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

std::optional<double> DataExtents::getKnownFloat(Value vector, int64_t position) {
  Element entry = getEntry(vector, position);
  std::optional<HostTensor> tensor = known.getConstant(entry.tensor);
  return tensor ? std::optional(tensor->getDouble(getPosition(entry))) : std::nullopt;
}

Expr DataExtents::define(const Element &element, llvm::function_ref<Expr(Value)> makeSize) {
  auto [entry, isNew] = defined.try_emplace({element.tensor, getPosition(element)});
  if (!isNew)
    return entry->second;
  // Beside its value, the symbol is in scope wherever that is.
  mlir::OpBuilder::InsertionGuard guard(graph.getOpBuilder());
  graph.getOpBuilder().setInsertionPointAfterValue(element.tensor);
  Value flat = flatten(graph, element.tensor);
  Value number = graph.convert(pick(graph, flat, 0, getPosition(element)), ElementType::I64);
  return entry->second = makeSize(number);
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
    return expr ? *expr : define(entry, [&](Value number) {
      Bounds range = findBounds(entry.tensor);
      Expr low = min(*range.low, 0);
      return low +
             graph.size(graph.sub(number, graph.dim(low)), max(*range.high - low, 0), "count");
    });
  });
}

Shape DataExtents::getUnboundedExprs(Value list, bool areSigned) {
  return llvm::map_to_vector<4>(
      llvm::seq(elementCountOf(list).getConstantTerm()), [&](int64_t position) {
        Element entry = getEntry(list, position);
        if (std::optional<Expr> expr = getKnown(entry))
          return *expr;
        Bounds range = findBounds(entry.tensor);
        Bound limit = range.high ? Bound(max(*range.high, 0)) : std::nullopt;
        Value number = graph.convert(
            pick(graph, flatten(graph, entry.tensor), 0, getPosition(entry)), ElementType::I64);
        if (areSigned && !isNonNegative(range)) {
          Expr above = graph.size(graph.map(Max, {number, 0}), limit, "count");
          return above -
                 graph.size(graph.map(Max, {graph.map(Neg, {number}), 0}), std::nullopt, "crop");
        }
        // Beside its value, a size would be checked even where the branch that uses it is not
        // taken.
        if (entry.tensor.getParentBlock() != graph.getOpBuilder().getBlock() &&
            !defined.contains({entry.tensor, getPosition(entry)}))
          return graph.size(number, limit, "count");
        return define(entry, [&](Value own) { return graph.size(own, limit, "count"); });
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

bool limitSizes(GraphBuilder &graph, Value tensor, StringRef name, int64_t limit) {
  llvm::StringMap<SizeOp> sizes;
  graph.getOpBuilder().getBlock()->walk([&](SizeOp size) { sizes[size.getSymbol()] = size; });
  bool hasSizes = false;
  for (const Expr &extent : shapeOf(tensor)) {
    llvm::SetVector<SizeOp> own;
    extent.walk([&](const Atom &atom) {
      if (SizeOp size = sizes.lookup(atom.name))
        own.insert(size);
    });
    for (SizeOp size : own) {
      // Extents grow with their sizes, and least where everything else is 1.
      auto fits = [&](int64_t value) {
        return extent.substitute(size.getSymbol(), value).evaluateAt(1) <= limit;
      };
      auto values = llvm::seq<int64_t>(useless + 1);
      if (!fits(useless)) {
        Expr most =
            std::max<int64_t>(*std::partition_point(values.begin(), values.end(), fits) - 1, 0);
        size.setLimitAttr(
            ExprsAttr::get(size.getContext(), size.isBounded() ? min(size.getMost(), most) : most));
      }
    }
    if (!own.empty())
      graph.require(limit - extent,
                    "\"" + name + "\" has an extent of {0}, but --max-size allows {1}",
                    {extent, limit});
    hasSizes |= !own.empty();
  }
  return hasSizes;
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
  // As in x[i : i + 1].
  Expr longest = length;
  auto [startBase, startOffset] = splitOffset(start);
  auto [endBase, endOffset] = splitOffset(end);
  if (step > 0 && startBase.tensor == endBase.tensor && startBase.index == endBase.index &&
      provablyLess(startOffset, endOffset))
    longest = length.isConstant() ? min(length, endOffset - startOffset) : endOffset - startOffset;
  Expr count = graph.size(graph.div(graph.add(distance, stride - 1), stride),
                          ceilDiv(longest, std::abs(step)), "length");
  bool isPlain = knownStart && step > 0 && provablyNonNegative(*knownStart) &&
                 !dependsOnIteration(graph, *knownStart);
  Expr offset =
      isPlain ? min(*knownStart, length) : graph.size(graph.map(Max, {first, 0}), length, "start");
  return graph.sliceAxis(input, axis, offset, count, step);
}

} // namespace tenon
