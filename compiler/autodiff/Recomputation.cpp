// The backward pass computes a value that was not saved just before its first use, so the saved
// values alone decide a step's work and memory. Two numbers span the choices that are worth having:
//
// - The length of a stretch. Checkpoints cut the forward pass into stretches where it is narrow,
//   and nothing is repeated across one, so the backward pass holds one stretch at a time.
// - An exchange rate between work and bytes. At each rate a minimum cut gives the best trade.
//
// For each length a bisection finds the highest rate that fits, by a simulation of both passes.
#include "compiler/autodiff/Recomputation.h"

#include "compiler/autodiff/MinimumCut.h"
#include "compiler/autodiff/Replay.h"
#include "compiler/dialect/Attention.h"
#include "compiler/dialect/Constants.h"
#include "compiler/dialect/Estimator.h"
#include "compiler/dialect/Reducing.h"
#include "compiler/transforms/Rewriting.h"
#include "compiler/transforms/layout/Views.h"
#include "compiler/transforms/memory/Arena.h"

#include "llvm/ADT/BitVector.h"
#include "llvm/ADT/SetOperations.h"

#include <cmath>
#include <deque>
#include <numeric>

namespace tenon::autodiff {
namespace {

/// Work is counted in the flops that a product does in the same time: for an instruction of a map,
/// for an element that goes through memory, and for one that a function of the user's gives.
constexpr double instructionWork = 4, elementWork = 16, externWork = 4096;
/// The rates that are searched, as binary logarithms of the bytes that a flop is worth.
constexpr double lowestRate = -26, highestRate = 6;
constexpr int bisections = 14;
/// Work counts for this much more at the end of the model than at its start. Equal layers then
/// give up their values one after another, and not all at one rate.
constexpr double tilt = 0.25;

double estimateWork(Operation *op, const Estimator &estimate) {
  auto count = [&](ShapeRef shape) {
    double elements = 1;
    for (const Expr &extent : shape)
      elements *= double(std::max<int64_t>(estimate(extent), 1));
    return elements;
  };
  if (op->getNumRegions() > 0) {
    double work = 0;
    for (mlir::Region &region : op->getRegions())
      for (Operation &inner : region.front())
        work += estimateWork(&inner, estimate);
    auto loop = dyn_cast<LoopOp>(op);
    return loop ? work * count(loop.getCount()) : work / 2;
  }
  if (op->getNumResults() == 0 || isa<View, ConstantOp>(op))
    return 0;
  double elements = count(shapeOf(op->getResult(0)));
  if (auto map = dyn_cast<MapOp>(op))
    return elements * instructionWork * getInfo(map.getFunction()).cost;
  if (auto attention = dyn_cast<AttentionOp>(op))
    return count(Attention::of(attention).getScoreShape()) *
           (2 * count(shapeOf(attention.getQuery()).back() + shapeOf(attention).back()) +
            4 * elementWork);
  if (isa<Product>(op))
    return elements * (2 * count(getReductionExtents(op)) + elementWork);
  if (isa<ReduceOp, PoolOp>(op))
    return elements * count(getReductionExtents(op)) * elementWork;
  return elements * (isa<ExternOp>(op) ? externWork : 2 * elementWork);
}

/// A guess at fusion: a map stays in registers on the way from one map to another.
bool isStored(Value value) {
  auto map = value.getDefiningOp<MapOp>();
  if (!map)
    return !value.getDefiningOp<View>();
  return !value.hasOneUse() || !isa<MapOp, ReduceOp, PadOp, ConcatOp>(*value.user_begin());
}

bool isLight(Operation *op) {
  return op && !isa<Product, ExternOp>(op) && op->getNumRegions() == 0;
}

/// `value`, and the nearest of the values that it follows from by light ops.
llvm::SetVector<Value> findNearSources(Value value) {
  constexpr size_t maxSources = 32;
  llvm::SetVector<Value> sources;
  sources.insert(value);
  for (size_t next = 0; next < sources.size() && sources.size() < maxSources; ++next)
    if (Operation *op = sources[next].getDefiningOp(); isLight(op))
      for (Value operand : op->getOperands())
        if (!getViewedConstant(operand))
          sources.insert(operand);
  return sources;
}

bool comparesFloats(Operation *op) {
  return isa<MapOp>(op) && op->getNumOperands() == 2 &&
         elementTypeOf(op->getResult(0)) == ElementType::Bool &&
         isFloat(elementTypeOf(op->getOperand(0)));
}

/// The gradient of `max(x)` goes where `x == max(x)`. A product may round differently when it is
/// repeated, so with a saved maximum and a repeated `x` it would go nowhere. This gives comparisons
/// their own copies of the ops that lead from a common source to either side, and lists the copies,
/// which must not be saved.
llvm::DenseSet<Operation *> isolateComparisons(mlir::Block &block) {
  llvm::DenseSet<Operation *> between;
  for (Operation &op : block) {
    if (!comparesFloats(&op))
      continue;
    llvm::SetVector<Value> left = findNearSources(op.getOperand(0)),
                           right = findNearSources(op.getOperand(1));
    llvm::SetVector<Value> reached = llvm::set_intersection(left, right);
    for (size_t next = 0; next < reached.size(); ++next)
      for (Value side : llvm::concat<const Value>(left, right))
        if (Operation *user = side.getDefiningOp();
            isLight(user) && llvm::is_contained(user->getOperands(), reached[next]) &&
            reached.insert(side))
          between.insert(user);
  }

  llvm::DenseSet<Operation *> copies;
  mlir::IRMapping mapping;
  for (Operation &op : block) {
    if (comparesFloats(&op))
      for (mlir::OpOperand &side : op.getOpOperands())
        side.set(mapping.lookupOrDefault(side.get()));
    if (between.contains(&op))
      copies.insert(mlir::OpBuilder(&op).clone(op, mapping));
  }
  return copies;
}

/// A value that depends on the arguments.
struct Node {
  Value value;
  unsigned producer;
  int64_t bytes;
  bool isStored, canSave;
};

/// An op that has such results.
struct Step {
  SmallVector<unsigned, 2> inputs, results;
  double work;
  /// Whether the outputs need it, and whether the gradients' ops need it without being among them.
  bool isForward, isNeeded;
  /// The step after which the forward pass would run it.
  unsigned time;
};

struct Plan {
  std::vector<unsigned> saved;
  double repeatedWork = 0;
  int64_t bytes = 0;
};

class Planner {
public:
  Planner(mlir::Block &block, ValueRange outputs, ValueRange gradients,
          ArrayRef<Operation *> backwardOps) {
    llvm::DenseSet<Operation *> unsaved = isolateComparisons(block);
    SmallVector<Value> primal(outputs), sizeValues;
    for (SizeOp size : block.getOps<SizeOp>())
      sizeValues.push_back(size.getValue());
    primal.append(sizeValues);
    addSteps(block, findProducers(block, primal), unsaved);
    for (Operation *op : backwardOps)
      if (auto node = numbers.find(op->getResult(0)); node != numbers.end())
        lateSteps.push_back(nodes[node->second].producer);
    outputNodes = select(outputs);
    gradientNodes = select(gradients);
    sizeNodes = select(sizeValues);
    findNeeded();
    for (unsigned number : llvm::seq(unsigned(steps.size())))
      if (steps[number].isForward || steps[number].isNeeded)
        forwardOrder.push_back(number);
    std::ranges::sort(forwardOrder, {},
                      [&](unsigned step) { return std::pair(steps[step].time, step); });
    measureGaps();
  }

  SmallVector<Value> choose(ValueRange usual, int64_t allowance) {
    std::vector<double> held(steps.size());
    for (llvm::BitVector saved = select(usual); unsigned node : saved.set_bits())
      held[steps[nodes[node].producer].time] += double(nodes[node].bytes);
    double total = llvm::sum_of(held);

    std::optional<Plan> best;
    auto rank = [&](const Plan &plan) {
      return std::tuple(std::max(plan.bytes, allowance), plan.repeatedWork, plan.bytes);
    };
    // Shorter stretches first gain, and then only add checkpoints.
    constexpr int patience = 4;
    for (size_t count = 1, idle = 0; count <= std::max<size_t>(usual.size(), 1) && idle < patience;
         count += llvm::divideCeil(count, 3)) {
      Plan plan = findRate(placeCheckpoints(held, total / double(count)), allowance);
      idle = best && rank(plan) > rank(*best) ? idle + 1 : 0;
      if (!best || rank(plan) < rank(*best))
        best = std::move(plan);
    }
    repeatedWork = best->repeatedWork;
    return llvm::map_to_vector(best->saved, [&](unsigned node) { return nodes[node].value; });
  }

  /// Of the last choice, as a share of the forward pass's work.
  double getRepeatedShare() const {
    double work = 1;
    for (const Step &step : steps)
      work += step.isForward ? step.work : 0;
    return repeatedWork / work;
  }

private:
  //===--- The graph, as arrays ---===//

  void addSteps(mlir::Block &block, const llvm::DenseSet<Operation *> &forward,
                const llvm::DenseSet<Operation *> &unsaved) {
    Sizes sizes(block.getParentOp());
    Estimator estimate(block.getParentOp());
    for (Operation &op : block.without_terminator()) {
      auto number = unsigned(steps.size());
      Step step{.isForward = forward.contains(&op), .isNeeded = false, .time = 0};
      bool varies = false;
      for (Value input : getDependencies(&op)) {
        varies |= isa<mlir::BlockArgument>(input);
        if (auto node = numbers.find(input); node != numbers.end()) {
          step.inputs.push_back(node->second);
          step.time = std::max(step.time, steps[nodes[node->second].producer].time);
        }
      }
      if (op.getNumResults() == 0 || (!varies && step.inputs.empty()))
        continue;
      step.work = estimateWork(&op, estimate);
      step.time = step.isForward ? number : step.time;
      for (Value result : op.getResults()) {
        TensorType type = sizes.getLargestType(typeOf(result));
        step.results.push_back(numbers[result] = nodes.size());
        nodes.push_back(
            {result, number,
             std::clamp<int64_t>(estimate(getAllocatedSize(type)), 1, MinimumCut::maxCost / 2),
             isStored(result),
             !sizes.occurIn(type.getShape()) && !isa<BroadcastOp, ReshapeOp, TransposeOp>(op) &&
                 !unsaved.contains(&op)});
      }
      steps.push_back(std::move(step));
    }
  }

  llvm::BitVector select(ValueRange values) const {
    llvm::BitVector set(nodes.size());
    for (Value value : values)
      if (auto node = numbers.find(value); node != numbers.end())
        set.set(node->second);
    return set;
  }

  void findNeeded() {
    llvm::BitVector late(nodes.size());
    neededNodes = gradientNodes;
    for (unsigned step : lateSteps) {
      for (unsigned input : steps[step].inputs)
        neededNodes.set(input);
      for (unsigned result : steps[step].results)
        late.set(result);
    }
    neededNodes.reset(late);
    llvm::BitVector done(steps.size()), none(nodes.size());
    for (unsigned step : collect(llvm::to_vector(neededNodes.set_bits()), none, done))
      steps[step].isNeeded = true;
  }

  /// The steps that it takes to compute `wanted` from `known`, in order, but for those `done`.
  SmallVector<unsigned> collect(ArrayRef<unsigned> wanted, const llvm::BitVector &known,
                                llvm::BitVector &done) const {
    SmallVector<unsigned> found;
    auto visit = [&](unsigned node) {
      if (unsigned step = nodes[node].producer; !known.test(node) && !done.test(step)) {
        done.set(step);
        found.push_back(step);
      }
    };
    llvm::for_each(wanted, visit);
    for (size_t next = 0; next < found.size(); ++next)
      llvm::for_each(steps[found[next]].inputs, visit);
    llvm::sort(found);
    return found;
  }

  //===--- Checkpoints ---===//

  /// Finds the bytes that pass from before each step to it or a later one.
  void measureGaps() {
    lastUses.assign(nodes.size(), 0);
    for (unsigned until : llvm::reverse(llvm::seq(unsigned(steps.size())))) {
      const Step &step = steps[until];
      if (!step.isForward || !step.isNeeded)
        continue;
      // A view's operand stands in for it.
      if (nodes[step.results[0]].value.getDefiningOp<View>())
        until = std::max(until, std::exchange(lastUses[step.results[0]], 0));
      for (unsigned input : step.inputs)
        lastUses[input] = std::max(lastUses[input], until);
    }
    gapBytes.assign(steps.size() + 1, 0);
    for (auto [node, lastUse] : llvm::zip_equal(nodes, lastUses))
      if (lastUse > node.producer) {
        gapBytes[node.producer + 1] += double(node.bytes);
        gapBytes[lastUse + 1] -= double(node.bytes);
      }
    std::partial_sum(gapBytes.begin(), gapBytes.end(), gapBytes.begin());
  }

  /// The values that cross the narrowest gaps between which the steps hold at most `length` bytes.
  llvm::BitVector placeCheckpoints(ArrayRef<double> held, double length) const {
    // For each gap: the least bytes of all gaps so far if it is the last, and the one before it.
    std::vector<double> costs(gapBytes.size());
    std::vector<unsigned> previous(gapBytes.size());
    std::deque<unsigned> candidates;
    double stretch = 0;
    for (unsigned gap = 1, first = 0; gap < gapBytes.size(); ++gap) {
      while (!candidates.empty() && costs[candidates.back()] >= costs[gap - 1])
        candidates.pop_back();
      candidates.push_back(gap - 1);
      for (stretch += held[gap - 1]; stretch > length && first < gap - 1; ++first)
        stretch -= held[first];
      while (candidates.front() < first)
        candidates.pop_front();
      previous[gap] = candidates.front();
      costs[gap] = costs[previous[gap]] + gapBytes[gap] + 1;
    }
    SmallVector<unsigned> gaps;
    for (unsigned gap = previous.back(); gap > 0; gap = previous[gap])
      gaps.push_back(gap);
    std::ranges::reverse(gaps);

    llvm::BitVector checkpoints = sizeNodes;
    for (auto [number, node] : llvm::enumerate(nodes))
      if (const unsigned *gap = llvm::upper_bound(gaps, node.producer);
          node.canSave && gap != gaps.end() && *gap <= lastUses[number])
        checkpoints.set(number);
    return checkpoints;
  }

  //===--- Trading work for bytes ---===//

  Plan findRate(const llvm::BitVector &checkpoints, int64_t allowance) const {
    double low = lowestRate, high = highestRate;
    Plan best = simulate(cut(checkpoints, std::exp2(low)));
    for (int round = 0; round < bisections && best.bytes <= allowance; ++round) {
      double middle = (low + high) / 2;
      Plan plan = simulate(cut(checkpoints, std::exp2(middle)));
      (plan.bytes <= allowance ? low : high) = middle;
      if (plan.bytes <= allowance)
        best = std::move(plan);
    }
    return best;
  }

  /// The nodes whose bytes, plus `rate` times the work that they leave to repeat, are the least.
  std::vector<unsigned> cut(const llvm::BitVector &checkpoints, double rate) const {
    MinimumCut cut;
    // What the forward pass has no use for takes a kernel as well, which decides a tie.
    for (const Node &node : nodes)
      cut.addNode(node.canSave ? node.bytes + !steps[node.producer].isForward
                               : MinimumCut::infinite);
    for (auto [number, step] : llvm::enumerate(steps)) {
      if (!step.isNeeded)
        continue;
      unsigned entry = step.results[0];
      if (step.results.size() > 1 || checkpoints.test(entry))
        entry = cut.addNode(MinimumCut::infinite);
      for (unsigned result : step.results)
        if (checkpoints.test(result))
          cut.markSource(result);
        else if (result != entry)
          cut.addEdge(entry, result);
      for (unsigned input : step.inputs)
        cut.addEdge(input, entry);
      double cost = rate * step.work * (1 + tilt * double(number) / double(steps.size()));
      if (step.isForward && cost >= 1)
        cut.markSource(entry, int64_t(std::min(cost, double(MinimumCut::maxCost))));
    }
    for (unsigned node : neededNodes.set_bits())
      cut.markSink(node);
    return cut.solve();
  }

  //===--- Simulation ---===//

  Plan simulate(std::vector<unsigned> savedNodes) const {
    Plan plan{std::move(savedNodes)};
    llvm::BitVector saved(nodes.size()), done(steps.size());
    for (unsigned node : plan.saved) {
      saved.set(node);
      plan.bytes += nodes[node].bytes;
    }
    collect(plan.saved, llvm::BitVector(nodes.size()), done);
    SmallVector<unsigned> forward = llvm::filter_to_vector(
        forwardOrder, [&](unsigned step) { return steps[step].isForward || done.test(step); });

    SmallVector<unsigned> backward;
    done.reset();
    for (unsigned step : lateSteps)
      backward.append(collect(steps[step].results, saved, done));
    backward.append(collect(llvm::to_vector(gradientNodes.set_bits()), saved, done));
    for (unsigned step : backward)
      plan.repeatedWork += steps[step].isForward ? steps[step].work : 0;
    plan.bytes +=
        std::max(findPeak(forward, saved, outputNodes), findPeak(backward, saved, gradientNodes));
    return plan;
  }

  /// The most bytes that are live at once. Saved values and results are not in the arena.
  int64_t findPeak(ArrayRef<unsigned> order, const llvm::BitVector &saved,
                   const llvm::BitVector &results) const {
    std::vector<size_t> ends(nodes.size());
    std::vector<int64_t> growth(order.size() + 1);
    for (size_t position : llvm::reverse(llvm::seq(order.size()))) {
      const Step &step = steps[order[position]];
      size_t until = position;
      for (unsigned result : step.results) {
        size_t end = std::max(ends[result], position);
        if (saved.test(result) || results.test(result))
          continue;
        if (nodes[result].isStored) {
          growth[position] += nodes[result].bytes;
          growth[end + 1] -= nodes[result].bytes;
        } else {
          until = end;
        }
      }
      for (unsigned input : step.inputs)
        ends[input] = std::max(ends[input], until);
    }
    std::partial_sum(growth.begin(), growth.end(), growth.begin());
    return *llvm::max_element(growth);
  }

  std::vector<Node> nodes;
  std::vector<Step> steps;
  llvm::DenseMap<Value, unsigned> numbers;
  SmallVector<unsigned> lateSteps, forwardOrder;
  /// `neededNodes` are those that the late steps take from the others.
  llvm::BitVector outputNodes, gradientNodes, sizeNodes, neededNodes;
  /// Among the steps that might be repeated.
  std::vector<unsigned> lastUses;
  /// Gap i lies before step i.
  std::vector<double> gapBytes;
  double repeatedWork = 0;
};

} // namespace

void storePartialResults(mlir::Block &block) {
  auto isSum = [](Operation *op) {
    return isa<MapOp>(op) && matchMap(op->getResult(0), Function::Add);
  };
  auto isProduct = [](Value term) { return llvm::isa_and_present<Product>(term.getDefiningOp()); };
  Operation *nextProduct = nullptr;
  for (Operation &op : llvm::reverse(block)) {
    if (isa<Product>(op) || op.getNumRegions() > 0)
      nextProduct = &op;
    if (!nextProduct || op.getNumResults() != 1 || !op.hasOneUse())
      continue;
    Operation *user = *op.user_begin();
    Value part = op.getResult(0);
    // A sum that is a product's epilogue is stored in any case.
    bool isPartial = isSum(&op) ? isSum(user) && llvm::none_of(op.getOperands(), isProduct)
                                : isa<GatherOp, ReduceOp>(op) && isa<ConcatOp>(user);
    if (isPartial && !isComplex(elementTypeOf(part)) && user->getBlock() == &block &&
        nextProduct->isBeforeInBlock(user))
      user->replaceUsesOfWith(part, copyDensely(part));
  }
}

SmallVector<Value> fitSavedValues(mlir::Block &block, ValueRange outputs, ValueRange gradients,
                                  ArrayRef<Operation *> backwardOps, ValueRange usual,
                                  int64_t allowance) {
  Planner planner(block, outputs, gradients, backwardOps);
  SmallVector<Value> saved = planner.choose(usual, allowance);
  remark(block.getParentOp(),
         llvm::formatv("to fit --memory-budget, the backward pass repeats about {0:f0}% of the "
                       "forward pass's work",
                       100 * planner.getRepeatedShare()));
  return saved;
}

} // namespace tenon::autodiff
