// Counts the iterations of conditional loops, and drops idle surrogates.
#include "compiler/autodiff/Preparation.h"

#include "compiler/autodiff/Replay.h"
#include "compiler/autodiff/Sweep.h"
#include "compiler/dialect/Estimator.h"
#include "compiler/dialect/ShapeRules.h"
#include "compiler/dialect/Sizes.h"
#include "compiler/transforms/Rewriting.h"

#include "mlir/IR/Builders.h"

namespace tenon::autodiff {

/// The most room that is set aside for iterations that may not run.
static constexpr double maxStackedBytes = 64 << 20;

/// Whether the loop can stack for its whole count. One inside another would have all of that copied
/// to the outer loop's stacks.
static bool hasSmallCount(LoopOp loop, const Sizes &sizes, const llvm::SetVector<Value> &varied) {
  if (!loop.hasCount() || loop->getParentOfType<LoopOp>())
    return false;
  auto guess = [&](const Expr &extent) {
    return double(estimate(sizes.getUpperBound(extent), loop));
  };
  double bytes = 0;
  auto add = [&](ValueRange values) {
    for (Value value : values) {
      double own = varied.contains(value) ? getByteSize(elementTypeOf(value)) : 0;
      for (const Expr &extent : shapeOf(value))
        own *= guess(extent);
      bytes += own;
    }
  };
  // What is dear to compute again is likely to be stacked.
  add(loop.getBody()->getArguments());
  for (Operation &op : *loop.getBody())
    if (isa<Reducing, Composite, ScatterOp, ExternOp, IfOp, LoopOp>(op))
      add(op.getResults());
  return !sizes.findLastUnbounded(sizes.getUpperBound(loop.getTripCount())) &&
         bytes * guess(loop.getTripCount()) <= maxStackedBytes;
}

/// Replaces `loop` by one whose last carried value counts the iterations.
static LoopOp addCounter(LoopOp loop) {
  mlir::OpBuilder builder(loop);
  GraphBuilder graph(builder, loop.getLoc());
  SmallVector<Value> initial(loop.getInitial());
  unsigned position = initial.size();
  mlir::Type type = initial.emplace_back(graph.dim(0)).getType();
  SmallVector<mlir::Type> types(loop.getResultTypes());
  types.insert(types.begin() + position, type);
  auto counting = LoopOp::create(builder, loop.getLoc(), types, loop.getCounter(), loop.getCount(),
                                 initial, /*conditional=*/true);
  counting.getRegion().takeBody(loop.getRegion());
  counting.getBody()->addArgument(type, loop.getLoc());
  Operation *yield = counting.getBody()->getTerminator();
  builder.setInsertionPoint(yield);
  yield->insertOperands(position, graph.dim(counting.getIteration() + 1));
  SmallVector<Value> results(counting.getResults());
  results.erase(results.begin() + position);
  loop->replaceAllUsesWith(results);
  loop.erase();
  return counting;
}

/// Defines the size that `addCounter` has made the loop count.
static Expr defineTrips(LoopOp counting, const std::optional<Expr> &limit) {
  mlir::OpBuilder builder(counting.getContext());
  builder.setInsertionPointAfter(counting);
  return GraphBuilder(builder, counting.getLoc())
      .size(counting.getResult(counting.getInitial().size() - 1), limit, "trips");
}

/// A slice reads only rows that ran, and so can take the shorter stack. Other users get it padded.
static void shortenStack(GraphBuilder &graph, Value stack, const Expr &trips) {
  Shape whole(shapeOf(stack)), shape = whole;
  shape[0] = trips;
  auto uses = llvm::to_vector(llvm::make_pointer_range(stack.getUses()));
  stack.setType(typeOf(stack).withShape(shape));
  for (mlir::OpOperand *use : uses)
    if (!isa<SliceOp>(use->getOwner()))
      use->set(graph.refine(padAxis(graph, stack, 0, 0, max(whole[0] - trips, 0)), whole));
}

static void countFirst(LoopOp loop, bool willBeSplit) {
  mlir::OpBuilder builder(loop);
  LoopOp counting = addCounter(cast<LoopOp>(cloneWithNewSizes(builder, loop)));
  // Without a limit, no memory is set aside for iterations that do not run.
  Expr trips = defineTrips(counting, std::nullopt);
  loop.setCountAttr(ExprsAttr::get(loop.getContext(), trips));
  loop.setConditional(false);

  builder.setInsertionPointAfter(loop);
  GraphBuilder graph(builder, loop.getLoc());
  size_t carried = loop.getInitial().size();
  for (Value stack : loop.getResults().drop_front(carried))
    shortenStack(graph, stack, trips);
  if (!willBeSplit || loop.getNumResults() > carried)
    return;
  for (auto [first, second] : llvm::zip(counting.getResults(), loop.getResults())) {
    if (!isDifferentiable(elementTypeOf(first))) {
      second.replaceAllUsesWith(first);
    } else if (!second.use_empty()) {
      Value both = graph.map(Function::Surrogate, {Value(first), Value(second)});
      second.replaceAllUsesExcept(both, both.getDefiningOp());
    }
  }
}

void dropIdleSurrogates(FuncOp function, ValueRange targets) {
  llvm::SetVector<Value> varied = findVaried(targets);
  function.walk([&](MapOp map) {
    ValueRange inputs = map.getInputs();
    if (map.getFunction() != Function::Surrogate ||
        (inputs[0] != inputs[1] && (varied.contains(inputs[0]) || varied.contains(inputs[1]))))
      return;
    map.replaceAllUsesWith(inputs[0]);
    map.erase();
  });
}

SizeOp findTrips(LoopOp loop) {
  for (auto [initial, next, result] :
       llvm::zip(loop.getInitial(), getYielded(*loop.getBody()), loop.getResults())) {
    auto step = next.getDefiningOp<DimsOp>();
    if (!step || step.getValues() != ShapeRef(loop.getIteration() + 1) || matchNumber(initial) != 0)
      continue;
    for (Operation *user : result.getUsers())
      if (auto size = dyn_cast<SizeOp>(user); size && size->getBlock() == loop->getBlock())
        return size;
  }
  return nullptr;
}

void countLoops(FuncOp function, ValueRange targets, bool willBeSplit) {
  llvm::SetVector<Value> varied = findVaried(targets);
  Sizes sizes(function);
  SmallVector<std::pair<LoopOp, bool>> loops;
  // Outer loops come first, so that their copies have the inner ones as they were.
  function.walk<mlir::WalkOrder::PreOrder>([&](LoopOp loop) {
    if (loop.getConditional() && llvm::any_of(loop.getResults(), [&](Value result) {
          return varied.contains(result) && !result.use_empty();
        }))
      loops.emplace_back(loop, hasSmallCount(loop, sizes, varied));
  });
  for (auto [loop, isSmall] : loops)
    if (!isSmall) {
      countFirst(loop, willBeSplit);
    } else if (!findTrips(loop)) {
      LoopOp counting = addCounter(loop);
      defineTrips(counting, counting.getTripCount());
    }
}

} // namespace tenon::autodiff
