// Nests with long reductions. A row is what one result of the reduction depends on. Some threads of
// a workgroup, the row's lanes, share its terms, combine their partial results in a fixed order,
// and then share the stores that use them. Rows too few to fill a GPU go to many workgroups first.
#include "compiler/codegen/gpu/Accesses.h"
#include "compiler/codegen/gpu/Scope.h"
#include "compiler/dialect/IndexMaps.h"

#include "llvm/Support/SaveAndRestore.h"

namespace tenon::gpu {
namespace {

constexpr int64_t vectorWidth = 4;
/// How many partial results a lane combines between two barriers.
constexpr int64_t radix = 8;
/// Up to this many turns of a lane are straight-line code, whose loads the passes over a row share.
constexpr int64_t maxUnrolledTurns = 8, maxUnrolledNodes = 512;
/// A row is split over workgroups from this many elements for each lane, and into parts of a
/// quarter of that.
constexpr int64_t minSplitTurns = 128;

int64_t roundUp(int64_t value) { return int64_t(llvm::bit_ceil(uint64_t(value))); }

SmallVector<const ScalarOp *> getReductions(const Nest &nest) {
  return llvm::filter_to_vector(collectNodes(nest.stores), isLongReduction);
}

/// Whether the terms are products of what is loaded, converted, added and multiplied.
bool isSumOfProducts(const ScalarOp &reduction) {
  using enum Function;
  auto isProduct = [](const ScalarOp *x) { return x->kind == ScalarOp::Map && x->function == Mul; };
  return reduction.function == Add && llvm::all_of(reduction.operands, isProduct) &&
         llvm::all_of(collectNodes(reduction.operands), [](const ScalarOp *node) {
           return node->kind != ScalarOp::Map ||
                  llvm::none_of(node->operands, [](auto *x) { return isFloat(x->type); }) ||
                  (isFloat(node->type) &&
                   llvm::is_contained({Cast, Neg, Add, Sub, Mul}, node->function));
         });
}

/// How the threads of a workgroup divide into rows.
struct RowThreads {
  int64_t count = 1;
  /// Whether neighbouring threads have the same row, or the same lane of neighbouring rows.
  bool areAdjacent = true;
  /// The workgroups that share each row.
  int64_t splits = 1;

  int64_t getRowsPerGroup() const { return groupThreads / count; }
};

class ReductionPlanner {
public:
  ReductionPlanner(Kernel &kernel, Nest whole) : kernel(kernel), program(kernel.program) {
    uint64_t mask = 0;
    for (const ScalarOp *reduction : getReductions(whole))
      mask |= reduction->mask;
    for (const Loop &loop : whole.loops)
      (mask & maskOf(loop.id) ? rows : users.loops).push_back(loop);
    users.stores = std::move(whole.stores);
    for (SmallVector<Loop> *loops : {&rows, &users.loops})
      users.stores =
          program.substitute(users.stores, collapseLoops(*loops, collectExprs(users.stores)));
  }

  Task run() {
    // The longest reduction decides. A norm's are alike.
    const ScalarOp *longest = *llvm::max_element(getReductions(users), [&](auto *a, auto *b) {
      return kernel.estimate(countIterations(a->loops)) <
             kernel.estimate(countIterations(b->loops));
    });
    RowThreads lanes = chooseLanes(*longest);
    if (lanes.splits > 1)
      return split(lanes);
    if (lanes.areAdjacent && !users.loops.empty() &&
        exactDiv(users.loops.back().extent, vectorWidth))
      vectorize(kernel, users, vectorWidth);
    return getTask(rows, users, lanes);
  }

private:
  //===--- Choices ---===//

  /// Whether the terms lie side by side along the reduction rather than from row to row.
  bool runsAlongMemory(const ScalarOp &reduction) const {
    int votes = 0;
    for (const ScalarOp *node : collectNodes(reduction.operands)) {
      if (node->kind != ScalarOp::Load || rows.empty() || !(node->mask & maskOf(rows.back().id)))
        continue;
      auto isUnit = [&](const Loop &loop) { return node->expr.getStride(loop.id) == Expr(1); };
      votes += int(isUnit(reduction.loops.back())) - int(isUnit(rows.back()));
    }
    return votes >= 0;
  }

  RowThreads chooseLanes(const ScalarOp &reduction) const {
    Expr rowCount = countIterations(rows), terms = countIterations(reduction.loops);
    int64_t height = kernel.estimate(rowCount);
    int64_t length =
        std::max(kernel.estimate(terms), kernel.estimate(countIterations(users.loops)));
    // A dynamic length costs little if it is taken for too long, and much the other way round.
    if (!terms.isConstant() && rowCount.isConstant() && users.loops.empty())
      length = std::max<int64_t>(length, 1 << 20);

    RowThreads lanes{.areAdjacent = runsAlongMemory(reduction)};
    if (lanes.areAdjacent) {
      bool isBusy = double(height) * double(length) >= 16. * kernel.getResidentThreads();
      lanes.count = std::max(roundUp(llvm::divideCeilSigned(length, isBusy ? 16 : 8)),
                             std::min<int64_t>(roundUp(length) / vectorWidth, 8));
      lanes.count = std::min(lanes.count, groupThreads);
    } else {
      // Eight rows side by side fill a sector of a cache line.
      int64_t limit = groupThreads / std::min<int64_t>(roundUp(height), 8);
      while (lanes.count < limit && height * lanes.count < kernel.getResidentThreads() &&
             length >= 8 * lanes.count)
        lanes.count *= 2;
    }
    int64_t groups = llvm::divideCeilSigned(height, lanes.getRowsPerGroup());
    if (int64_t turns = length / lanes.count;
        turns >= minSplitTurns && groups < kernel.gpu.getProcessors())
      lanes.splits = std::min(turns / (minSplitTurns / 4), 8 * kernel.gpu.getProcessors() / groups);
    return lanes;
  }

  /// The reduction with the terms of a vector at each step, if that saves loads.
  ScalarOp vectorizeTerms(const ScalarOp &reduction) const {
    ScalarOp unrolled = reduction;
    if (!exactDiv(reduction.loops.back().extent, vectorWidth))
      return reduction;
    unrolled.operands.clear();
    for (const Substitution &step : unroll(unrolled.loops.back(), vectorWidth))
      unrolled.operands.append(program.substitute(reduction.operands, step));
    // What does not move with the innermost loop is loaded once in any case.
    SmallVector<const ScalarOp *> moving = collectNodes(reduction.operands);
    llvm::erase_if(moving, [&](const ScalarOp *node) {
      return node->kind != ScalarOp::Load || !(node->mask & maskOf(reduction.loops.back().id));
    });
    size_t scalarLoads = countLoads(kernel, reduction.operands) + moving.size() * (vectorWidth - 1);
    return countLoads(kernel, unrolled.operands) < scalarLoads ? unrolled : reduction;
  }

  //===--- Rows over many workgroups ---===//

  void replace(const ScalarOp *old, const ScalarOp *replacement) {
    llvm::DenseMap<const ScalarOp *, const ScalarOp *> rewritten{{old, replacement}};
    for (const ScalarOp *node : collectNodes(users.stores)) {
      ScalarOp copy = *node;
      for (const ScalarOp *&operand : copy.operands)
        operand = rewritten.at(operand);
      rewritten.try_emplace(node, program.get(std::move(copy)));
    }
    for (Store &store : users.stores)
      store.value = rewritten.at(store.value);
  }

  /// Each reduction in turn leaves partial results in the scratch, and a second phase combines
  /// them.
  Task split(const RowThreads &lanes) {
    Expr rowCount = countIterations(rows), row = getPosition(rows);
    for (SmallVector<const ScalarOp *> left; !(left = getReductions(users)).empty();) {
      const ScalarOp *reduction = left[0];
      ElementType type = getComputeType(reduction->type);
      auto load = [&](unsigned slot, const Expr &address) {
        return program.get({.kind = ScalarOp::Load, .type = type, .slot = slot, .expr = address});
      };
      unsigned partials = kernel.addScratch(type, rowCount * lanes.splits);
      Nest first{.stores = {{partials, row * lanes.splits + Expr::index(LaneId, lanes.splits),
                             reduction}}};
      kernel.phases.push_back({{getTask(rows, first, lanes)}});

      Loop loop{firstReductionId, lanes.splits};
      const ScalarOp *total =
          program.get({.kind = ScalarOp::Reduce,
                       .type = reduction->type,
                       .function = reduction->function,
                       .operands = {load(partials, row * lanes.splits + loop.getIndex())},
                       .loops = {loop}});
      RowThreads few{.count =
                         std::min(roundUp(llvm::divideCeilSigned(lanes.splits, 4)), groupThreads)};
      if (left.size() == 1 && users.loops.empty()) {
        replace(reduction, total);
        return getTask(rows, users, few);
      }
      unsigned totals = kernel.addScratch(type, rowCount);
      kernel.phases.push_back({{getTask(rows, {.stores = {{totals, row, total}}}, few)}});
      replace(reduction, load(totals, row));
    }
    users.loops.insert(users.loops.begin(), rows.begin(), rows.end());
    if (!users.loops.empty() && exactDiv(users.loops.back().extent, vectorWidth))
      vectorize(kernel, users, vectorWidth);
    return getElementwiseTask(kernel, users);
  }

  //===--- Code ---===//

  /// Shares the iterations of `loops` among `lanes`, and gives `body` a few of this one's at a
  /// time.
  static Values
  sweep(Scope &scope, ArrayRef<Loop> loops, const Expr &lane, int64_t lanes,
        ArrayRef<const ScalarOp *> work, ValueRange values,
        llvm::function_ref<Values(llvm::MutableArrayRef<Scope>, ValueRange, Value)> body) {
    Expr turns = ceilDiv(countIterations(loops), lanes);
    int64_t batch = turns.isConstant() && turns.getConstantTerm() <= maxUnrolledTurns
                        ? std::max<int64_t>(turns.getConstantTerm(), 1)
                        : maxUnrolledTurns / 2;
    while (batch > 1 && batch * std::ssize(collectNodes(work)) > maxUnrolledNodes)
      batch /= 2;
    Loop steps{StepId, ceilDiv(turns, batch)};
    return scope.builder.loop(
        scope.emit(steps.extent), values, [&](Value step, ValueRange carried) {
          Scope inner = scope;
          Expr first = inner.bind(steps, step) * batch;
          SmallVector<Scope, maxUnrolledTurns> scopes;
          for (int64_t turn : llvm::seq(batch))
            scopes.push_back(inner.enter(loops, (first + turn) * lanes + lane));
          return body(scopes, carried, step);
        });
  }

  static Value accumulate(Scope &scope, const ScalarOp &reduction, const Expr &lane,
                          int64_t lanes) {
    ShaderBuilder &builder = scope.builder;
    Scope everyRow = scope;
    everyRow.isValid = {};
    bool hasBlocks = reduction.function == Function::Add && isFloat(reduction.type) &&
                     !provablyLessEqual(countIterations(reduction.loops), lanes * maxPlainSum);
    auto addTerms = [&](llvm::MutableArrayRef<Scope> scopes, ValueRange carried, Value step) {
      Value total = carried[0];
      for (Scope &turn : scopes)
        turn.emit(reduction.operands);
      for (Scope &turn : scopes) {
        Value next = total;
        for (Value term : turn.emit(reduction.operands))
          next = builder.apply(reduction.function, {next, term}, reduction.type);
        total = builder.select(turn.isValid, next, total);
      }
      return hasBlocks ? builder.settle({total, carried[1]}, step,
                                        maxPlainSum / 4 / std::ssize(scopes), reduction.type)
                       : Values{total};
    };
    Values start(1 + hasBlocks, builder.getIdentity(reduction.function, reduction.type));
    Values sums =
        sweep(everyRow, reduction.loops, lane, lanes, reduction.operands, start, addTerms);
    return hasBlocks ? builder.addTotals(sums, reduction.type)[0] : sums[0];
  }

  /// Leaves every lane with the same bits.
  static Value combineLanes(Scope &scope, const ScalarOp &reduction, Value value,
                            const RowThreads &lanes, const Expr &thread, const Expr &lane) {
    ShaderBuilder &builder = scope.builder;
    int64_t spacing = lanes.areAdjacent ? 1 : lanes.getRowsPerGroup();
    for (int64_t span = 1; span < lanes.count; span *= radix) {
      Slot cells = builder.share(getComputeType(reduction.type), groupThreads);
      scope.write(cells, thread, value);
      builder.barrier();
      int64_t count = std::min(radix, lanes.count / span);
      Expr first = thread - floorMod(floorDiv(lane, span), count) * span * spacing;
      for (int64_t other : llvm::seq(count)) {
        Value partial = scope.read(cells, first + other * span * spacing, 1)[0];
        value =
            other ? builder.apply(reduction.function, {value, partial}, reduction.type) : partial;
      }
      builder.barrier();
    }
    return value;
  }

  /// Where rows are split, the stores of `nest` have the number of the part as index LaneId.
  Task getTask(const SmallVector<Loop> &rowLoops, Nest nest, RowThreads lanes) const {
    SmallVector<std::pair<const ScalarOp *, ScalarOp>> reductions;
    for (const ScalarOp *reduction : getReductions(nest))
      reductions.emplace_back(reduction,
                              lanes.areAdjacent ? vectorizeTerms(*reduction) : *reduction);
    int64_t height = lanes.getRowsPerGroup();
    auto emit = [=](Scope &outer, const Expr &group, const Expr &thread) {
      Expr lane = lanes.areAdjacent ? floorMod(thread, lanes.count) : floorDiv(thread, height);
      Expr row = lanes.areAdjacent ? floorDiv(thread, lanes.count) : floorMod(thread, height);
      Scope scope = outer.enter(rowLoops, floorDiv(group, lanes.splits) * height + row);
      Expr part = scope.bind({LaneId, lanes.splits}, floorMod(group, lanes.splits));
      for (const auto &[node, reduction] : reductions) {
        llvm::SaveAndRestore isPlain(scope.builder.isPlain, isSumOfProducts(reduction));
        Value partial =
            accumulate(scope, reduction, part * lanes.count + lane, lanes.splits * lanes.count);
        scope.define(node, combineLanes(scope, reduction, partial, lanes, thread, lane));
      }
      sweep(scope, nest.loops, lane, lanes.count, getValues(nest.stores), {},
            [&](llvm::MutableArrayRef<Scope> scopes, ValueRange, Value) {
              emitStores(scopes, nest.stores);
              return Values();
            });
    };
    return {ceilDiv(countIterations(rowLoops), height) * lanes.splits, emit, getSlots(nest.stores)};
  }

  Kernel &kernel;
  Program &program;
  SmallVector<Loop> rows;
  /// The stores, and the loops in which they only reuse a row's results.
  Nest users;
};

} // namespace

Task getReductionTask(Kernel &kernel, Nest nest) {
  return ReductionPlanner(kernel, std::move(nest)).run();
}

} // namespace tenon::gpu
