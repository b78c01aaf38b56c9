// GraphBuilder's ops with regions, and its sizes.
#include "compiler/dialect/BranchExtents.h"
#include "compiler/dialect/Constants.h"
#include "compiler/dialect/GraphBuilder.h"
#include "compiler/dialect/NamedExtents.h"
#include "compiler/dialect/Sizes.h"

#include "llvm/ADT/StringSet.h"

namespace tenon {
namespace {

FuncOp getFunction(mlir::Block *block) {
  Operation *parent = block->getParentOp();
  return isa<FuncOp>(parent) ? cast<FuncOp>(parent) : parent->getParentOfType<FuncOp>();
}

/// Counters are named so, with a number, and sizes never are.
constexpr llvm::StringLiteral counterStem = "step";

llvm::StringSet<> getCountersAround(mlir::Block *block) {
  llvm::StringSet<> counters;
  for (Operation *op = block->getParentOp(); op; op = op->getParentOp())
    if (auto loop = dyn_cast<LoopOp>(op))
      counters.insert(loop.getCounter());
  return counters;
}

/// The first of `stem` with a number from `first` on that is not taken.
std::string addFreeNumber(StringRef stem, unsigned first, const llvm::StringSet<> &taken) {
  for (unsigned number = first;; ++number)
    if (std::string name = stem.str() + std::to_string(number); !taken.contains(name))
      return name;
}

/// The dimensions, and the counters of the loops around `block`.
llvm::StringSet<> getOuterSymbols(mlir::Block *block) {
  llvm::StringSet<> symbols = getCountersAround(block);
  if (FuncOp function = getFunction(block))
    for (Value argument : function.getArguments())
      for (const Expr &extent : shapeOf(argument))
        extent.walk([&](const Atom &atom) { symbols.insert(atom.name); });
  return symbols;
}

/// Loops at one depth share their counter, so that their kernels can be shared too.
std::string pickCounterName(mlir::Block *block) {
  return addFreeNumber(counterStem, 0, getOuterSymbols(block));
}

std::string pickSizeName(mlir::Block *block, StringRef hint) {
  std::string stem = (hint.starts_with(namedExtentStem) ? "_" : "") + hint.str() +
                     (hint.rtrim("0123456789") == counterStem ? "_" : "");
  llvm::StringSet<> taken = getOuterSymbols(block);
  if (FuncOp function = getFunction(block))
    function.walk([&](SizeOp size) { taken.insert(size.getSymbol()); });
  return taken.contains(stem) ? addFreeNumber(stem, 2, taken) : stem;
}

bool isAlwaysTrue(Value condition) {
  std::optional<HostTensor> splat = getSplat(condition);
  return splat && splat->getInteger(0) != 0;
}

/// Gives the values of two branches one shape, where the condition alone decides it. Each extent
/// that is not the same in both becomes a size, which has its value before the if.
void matchShapes(GraphBuilder &graph, IfOp draft, llvm::MutableArrayRef<Value> first,
                 llvm::MutableArrayRef<Value> second, const Sizes &inner) {
  mlir::OpBuilder &builder = graph.getOpBuilder();
  BranchExtents extents(graph, draft);
  for (auto [a, b] : llvm::zip(first, second)) {
    if (a.getType() == b.getType() || elementTypeOf(a) != elementTypeOf(b) ||
        rankOf(a) != rankOf(b) || inner.occurIn(shapeOf(a)) || inner.occurIn(shapeOf(b)))
      continue;
    Shape shape;
    for (auto [ifTrue, ifFalse] : llvm::zip(shapeOf(a), shapeOf(b)))
      shape.push_back(extents.choose(ifTrue, ifFalse));
    for (auto [region, value] : llvm::zip(draft->getRegions(), std::array{&a, &b})) {
      builder.setInsertionPointToEnd(&region.front());
      *value = extents.restate(*value, shape);
    }
  }
}

/// How a value whose shape has the sizes of a branch leaves an if: as its elements in a vector that
/// has room for either branch's, and a scalar for each extent that is not the same in both.
struct Parcel {
  size_t position;
  Shape largest;
  SmallVector<size_t> varyingAxes;
  Expr room;
};

std::optional<Parcel> planParcel(size_t position, Value first, Value second, const Sizes &inner) {
  if (elementTypeOf(first) != elementTypeOf(second) || rankOf(first) != rankOf(second))
    return std::nullopt;
  Parcel parcel{position};
  for (auto [axis, a, b] : llvm::enumerate(shapeOf(first), shapeOf(second))) {
    parcel.largest.push_back(
        a == b && !inner.occurIn(a) ? a : max(inner.getUpperBound(a), inner.getUpperBound(b)));
    if (a != b || inner.occurIn(a))
      parcel.varyingAxes.push_back(axis);
  }
  return parcel.varyingAxes.empty() ? std::nullopt : std::optional(parcel);
}

void pack(GraphBuilder &graph, const Parcel &parcel, SmallVector<Value> &values) {
  Value value = values[parcel.position];
  Expr count = elementCountOf(value);
  // The maximum only tells the builder that nothing is cropped.
  Value padded = graph.pad(graph.reshape(value, count), graph.scalar(elementTypeOf(value), 0),
                           {Expr(0)}, max(parcel.room - count, 0));
  values[parcel.position] = graph.refine(padded, parcel.room);
  for (size_t axis : parcel.varyingAxes)
    values.push_back(graph.dim(shapeOf(value)[axis]));
}

/// What `values` of the two branches of `draft` are, from a run of a copy of it.
Value measureBranches(GraphBuilder &graph, IfOp draft, const std::array<Expr, 2> &values) {
  mlir::OpBuilder &builder = graph.getOpBuilder();
  SmallVector<Operation *> yields;
  for (auto [region, value] : llvm::zip(draft->getRegions(), values)) {
    builder.setInsertionPointToEnd(&region.front());
    yields.push_back(YieldOp::create(builder, draft.getLoc(), graph.dim(value)));
  }
  builder.setInsertionPoint(draft);
  auto copy = cast<IfOp>(cloneWithNewSizes(builder, draft));
  auto op =
      IfOp::create(builder, draft.getLoc(), yields[0]->getOperandTypes(), draft.getCondition());
  op.getThenRegion().takeBody(copy.getThenRegion());
  op.getElseRegion().takeBody(copy.getElseRegion());
  copy.erase();
  for (Operation *yield : yields)
    yield->erase();
  return op.getResult(0);
}

/// Builds the body of `draft`, and gives what it is to yield.
SmallVector<Value>
buildBody(GraphBuilder &graph, LoopOp draft,
          llvm::function_ref<SmallVector<Value>(const Expr &iteration, ValueRange carried)> body) {
  ValueRange initial = draft.getInitial();
  mlir::Block *block =
      graph.getOpBuilder().createBlock(&draft.getRegion(), {}, llvm::to_vector(initial.getTypes()),
                                       SmallVector<Location>(initial.size(), draft.getLoc()));
  SmallVector<Value> yielded = body(draft.getIteration(), block->getArguments());
  graph.setLocation(draft.getLoc());
  if (yielded.size() < initial.size())
    graph.fail("the body gives {0} values but must carry {1}", yielded.size(), initial.size());
  block->walk([&](Operation *op) {
    for (Value result : op->getResults())
      for (const Expr &extent : shapeOf(result))
        if (extent.mentions(draft.getCounter()) && !graph.hasFailed())
          graph.fail("a shape in the body depends on the iteration: {0}", typeOf(result).str());
  });
  Sizes inner(draft);
  for (auto [position, value] : llvm::enumerate(yielded)) {
    if (position < initial.size())
      value = graph.conform(value, typeOf(initial[position]), "carried value " + Twine(position));
    else if (inner.occurIn(shapeOf(value)))
      graph.fail("it stacks {0}, whose shape may differ from one iteration to the next",
                 typeOf(value).str());
  }
  return yielded;
}

/// The result types are known only once the body is built, so it moves to a second op.
SmallVector<Value> finishLoop(GraphBuilder &graph, LoopOp draft, ValueRange yielded) {
  mlir::OpBuilder &builder = graph.getOpBuilder();
  auto types = llvm::to_vector(draft.getInitial().getTypes());
  for (Value item : yielded.drop_front(std::min(types.size(), yielded.size()))) {
    Shape shape{draft.hasCount() ? draft.getTripCount() : 0};
    llvm::append_range(shape, shapeOf(item));
    types.push_back(typeOf(item).withShape(shape));
    if (llvm::Error cause = checkType(typeOf(item).withShape(shape)))
      graph.fail(std::move(cause));
  }
  YieldOp::create(builder, draft.getLoc(), yielded);
  builder.setInsertionPointAfter(draft);
  auto op = LoopOp::create(builder, draft.getLoc(), types, draft.getCounter(), draft.getCount(),
                           draft.getInitial(), draft.getConditional());
  op.getRegion().takeBody(draft.getRegion());
  draft.erase();
  return op.getResults();
}

/// How often a loop without a count runs, from a run of a copy of it that stacks nothing.
Value countTrips(GraphBuilder &graph, LoopOp draft, ValueRange carried) {
  mlir::OpBuilder &builder = graph.getOpBuilder();
  mlir::OpBuilder::InsertionGuard guard(builder);
  SmallVector<Value> next(carried);
  next.push_back(graph.dim(draft.getIteration() + 1));
  auto yield = YieldOp::create(builder, draft.getLoc(), next);
  builder.setInsertionPoint(draft);
  Value none = graph.dim(0);
  auto copy = cast<LoopOp>(cloneWithNewSizes(builder, draft));
  yield.erase();
  copy.getInitialMutable().append(none);
  copy.getBody()->addArgument(none.getType(), draft.getLoc());
  next = copy.getBody()->getTerminator()->getOperands();
  copy.getBody()->getTerminator()->erase();
  builder.setInsertionPointToEnd(copy.getBody());
  return finishLoop(graph, copy, next).back();
}

} // namespace

Expr GraphBuilder::size(Value count, const std::optional<Expr> &limit, StringRef hint) {
  if (isFloat(elementTypeOf(count)) || isComplex(elementTypeOf(count)))
    fail("a size must be an integer, not {0}", getName(elementTypeOf(count)));
  count = reshape(convert(count, ElementType::I64), {});
  llvm::StringSet<> counters = getCountersAround(builder.getInsertionBlock());
  Expr most = limit.value_or(SizeOp::maxUnbounded);
  most.walk([&](const Atom &atom) {
    if (counters.contains(atom.name))
      fail("the limit of a size depends on the iteration: {0}", most);
  });
  if (hasFailed())
    return 0;
  if (std::optional<HostTensor> splat = getSplat(count)) {
    Expr number = splat->getInteger(0);
    require({number, most - number}, sizeFault, {number, most});
    return max(number, 0);
  }
  std::string symbol = pickSizeName(builder.getInsertionBlock(), hint);
  SizeOp::create(builder, location, symbol, count, ExprsAttr(), limit ? Shape{most} : Shape());
  return Expr::symbol(symbol);
}

Expr GraphBuilder::localSize(Value count, const Expr &limit, StringRef hint) {
  mlir::Block *block = builder.getInsertionBlock();
  llvm::StringSet<> taken = getOuterSymbols(block);
  getFunction(block).walk([&](SizeOp other) {
    if (other.getLimit() != ShapeRef(limit) ||
        other->getParentRegion()->isAncestor(block->getParent()))
      taken.insert(other.getSymbol());
  });
  std::string symbol = addFreeNumber(hint, 0, taken);
  SizeOp::create(builder, location, symbol, reshape(convert(count, ElementType::I64), {}),
                 ExprsAttr(), limit);
  return Expr::symbol(symbol);
}

Value GraphBuilder::conform(Value value, TensorType type, const Twine &what) {
  if (elementTypeOf(value) != type.getElementType() || rankOf(value) != type.getRank())
    return fail("{0} is {1} but must be {2}", what.str(), typeOf(value).str(), type.str());
  for (auto [axis, have, want] : llvm::enumerate(shapeOf(value), type.getShape()))
    unify(have, want, what + " has extent {0} on axis " + Twine(axis) + " but must have {1}");
  return refine(value, type.getShape());
}

SmallVector<Value> GraphBuilder::ifElse(Value condition,
                                        llvm::function_ref<SmallVector<Value>()> then,
                                        llvm::function_ref<SmallVector<Value>()> otherwise) {
  Location start = location;
  condition = reshape(convert(condition, ElementType::Bool), {});
  // The result types are known only once a branch is built, so the regions move to a second op.
  auto draft = IfOp::create(builder, start, mlir::TypeRange(), condition);
  builder.createBlock(&draft.getThenRegion());
  SmallVector<Value> first = then();
  builder.createBlock(&draft.getElseRegion());
  SmallVector<Value> second = otherwise();
  location = start;
  if (first.size() != second.size())
    fail("the branches give {0} and {1} values", first.size(), second.size());

  size_t count = first.size();
  SmallVector<Parcel> parcels;
  if (ValueRange(first).getTypes() != ValueRange(second).getTypes() && !hasFailed()) {
    Sizes inner(draft);
    matchShapes(*this, draft, first, second, inner);
    for (size_t position : llvm::seq(count))
      if (auto parcel = planParcel(position, first[position], second[position], inner)) {
        // Nothing outside the branches bounds what they size without a limit.
        for (auto [axis, extent] : llvm::enumerate(parcel->largest))
          if (inner.occurIn(extent))
            extent = size(
                measureBranches(*this, draft,
                                {shapeOf(first[position])[axis], shapeOf(second[position])[axis]}),
                std::nullopt, "room");
        parcel->room = product(parcel->largest);
        parcels.push_back(*parcel);
      }
  }
  builder.setInsertionPointToEnd(&draft.getThenRegion().front());
  for (const Parcel &parcel : parcels)
    pack(*this, parcel, first);
  YieldOp::create(builder, start, first);
  builder.setInsertionPointToEnd(&draft.getElseRegion().front());
  for (const Parcel &parcel : parcels)
    pack(*this, parcel, second);
  for (auto [position, pair] : llvm::enumerate(llvm::zip(first, second)))
    std::get<1>(pair) = conform(std::get<1>(pair), typeOf(std::get<0>(pair)),
                                "value " + Twine(position) + " of the else branch");
  YieldOp::create(builder, start, second);

  builder.setInsertionPointAfter(draft);
  auto op = IfOp::create(builder, start, ValueRange(first).getTypes(), condition);
  op.getThenRegion().takeBody(draft.getThenRegion());
  op.getElseRegion().takeBody(draft.getElseRegion());
  draft.erase();

  SmallVector<Value> results(op.getResults().take_front(count));
  for (const Parcel &parcel : parcels) {
    Shape shape = parcel.largest;
    for (size_t axis : parcel.varyingAxes)
      shape[axis] = size(op.getResult(count++), parcel.largest[axis], "extent");
    results[parcel.position] = reshape(refine(results[parcel.position], product(shape)), shape);
  }
  return results;
}

SmallVector<Value> GraphBuilder::loop(
    const Expr &count, ValueRange initial,
    llvm::function_ref<SmallVector<Value>(const Expr &iteration, ValueRange carried)> body) {
  require(count, "the loop would run {0} times", count);
  std::string counter = pickCounterName(builder.getInsertionBlock());
  auto draft = LoopOp::create(builder, location, mlir::TypeRange(), counter, count, initial);
  return finishLoop(*this, draft, buildBody(*this, draft, body));
}

SmallVector<Value> GraphBuilder::loopWhile(
    const std::optional<Expr> &count, ValueRange initial,
    llvm::function_ref<SmallVector<Value>(const Expr &iteration, ValueRange carried)> body) {
  if (initial.empty() || typeOf(initial[0]) != getType(ElementType::Bool, {})) {
    fail("the first value that the loop carries must be its condition, a scalar bool");
    return initial;
  }
  if (count)
    require(*count, "the loop would run {0} times", *count);
  Value none = dim(0);
  std::string counter = pickCounterName(builder.getInsertionBlock());
  auto draft = LoopOp::create(builder, location, mlir::TypeRange(), counter,
                              count ? Shape{*count} : Shape(), initial, /*conditional=*/true);
  SmallVector<Value> yielded = buildBody(*this, draft, body);
  size_t carried = initial.size();
  if (hasFailed())
    return finishLoop(*this, draft, yielded);
  if (isAlwaysTrue(initial[0]) &&
      (isAlwaysTrue(yielded[0]) || yielded[0] == draft.getBody()->getArgument(0))) {
    if (!count)
      fail("it has no trip count and its condition is always true, so it would never end");
    draft.setConditional(!count);
  }
  if (!draft.getConditional() || yielded.size() == carried)
    return finishLoop(*this, draft, yielded);

  if (!count) {
    Value trips = countTrips(*this, draft, ArrayRef(yielded).take_front(carried));
    builder.setInsertionPoint(draft);
    draft.setCountAttr(ExprsAttr::get(builder.getContext(), size(trips, std::nullopt, "trips")));
    draft.setConditional(false);
    builder.setInsertionPointToEnd(draft.getBody());
    return finishLoop(*this, draft, yielded);
  }

  // One more carried value counts the iterations that ran.
  draft.getInitialMutable().append(none);
  draft.getBody()->addArgument(none.getType(), location);
  yielded.insert(yielded.begin() + carried, dim(draft.getIteration() + 1));
  SmallVector<Value> results = finishLoop(*this, draft, yielded);
  Expr trips = size(results[carried], count, "trips");
  results.erase(results.begin() + carried);
  for (Value &stack : llvm::drop_begin(results, carried))
    stack = sliceAxis(stack, 0, 0, trips);
  return results;
}

} // namespace tenon
