// The first maps of a convolutional network are far larger than its later ones, and decide how much
// memory it needs. This pass runs a stretch of layers on a few rows at a time, so that only a patch
// of each map inside it exists. Windows overlap, so neighbouring patches repeat some work.
//
// Memory is not planned yet, so the choice rests on an estimate of which values fusion will store.
#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/Compounds.h"
#include "compiler/dialect/Estimator.h"
#include "compiler/dialect/Reducing.h"
#include "compiler/dialect/ScheduleOps.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewriting.h"
#include "compiler/transforms/fusion/Epilogues.h"
#include "compiler/transforms/layout/Bands.h"
#include "compiler/transforms/layout/RowMaps.h"

#include <numeric>

namespace tenon {

#define GEN_PASS_DEF_SPLITINTOPATCHES
#include "compiler/transforms/Passes.h.inc"

namespace {

/// Without an allowance, patches may add this share to the work, and must save this one of memory.
constexpr double freeWork = 0.04, leastSaving = 0.125;
/// Patches that meet the padding differ from the others, and each has code of its own.
constexpr size_t maxCopies = 6;
/// These bound the search.
constexpr size_t maxStarts = 3, maxEnds = 24, maxStretchOps = 2048;
constexpr int64_t patchCounts[] = {2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64};

/// A value that will be stored, and the kernel that makes it.
struct Step {
  Value value;
  /// The steps whose values it reads, and the last that reads its own.
  SmallVector<size_t, 2> inputs;
  size_t lastReader;
  /// If it streams, the contraction, and the step whose value that may write over.
  ContractOp stream;
  std::optional<size_t> overwritten;
};

class Steps {
public:
  explicit Steps(mlir::Block &block) : epilogues(findEpilogues(block)) {
    for (Operation &op : block) {
      Step step{.lastReader = all.size()};
      op.walk([&](Operation *inner) {
        for (Value operand : inner->getOperands())
          absorb(step, operand);
      });
      if (auto contraction = dyn_cast<ContractOp>(op); contraction && contraction.getStream()) {
        step.stream = contraction;
        if (step.inputs.size() == 1)
          step.overwritten = step.inputs[0];
      }
      for (Value result : op.getResults())
        add(step, result);
      // An output, or a size, is read too.
      for (size_t input : op.getNumResults() ? ArrayRef<size_t>() : step.inputs)
        all[input].lastReader = all.size();
    }
  }

  /// The bytes that are live at each step from `first` up to `end`, if a value has `getBytes`.
  SmallVector<double> measure(size_t first, size_t end,
                              llvm::function_ref<double(Value)> getBytes) const {
    SmallVector<double> live(end - first + 1);
    for (size_t number : llvm::seq(first, end)) {
      double bytes = getBytes(all[number].value);
      live[number - first] += bytes;
      live[std::min(all[number].lastReader + 1, end) - first] -= bytes;
    }
    std::partial_sum(live.begin(), live.end(), live.begin());
    live.pop_back();
    for (size_t number : llvm::seq(first, end))
      if (const Step &step = all[number];
          step.overwritten >= first && all[*step.overwritten].lastReader == number) {
        double shared = std::min(getBytes(step.value), getBytes(all[*step.overwritten].value));
        live[number - first] -= std::max(shared - estimateLead(step.stream), 0.0);
      }
    return live;
  }

  std::vector<Step> all;

private:
  /// About the half of a window's rows that lies behind it.
  static double estimateLead(ContractOp op) {
    int64_t rows = countRows(op.getLhs()),
            behind = op.hasWindow() ? estimate(op.getDepth()[0], op) / 2 : 0;
    return rows ? double(estimate(byteCountOf(op.getLhs()), op)) / double(rows) * double(behind)
                : 0;
  }

  void absorb(Step &step, Value operand) const {
    auto found = pending.find(operand);
    if (found == pending.end())
      return;
    for (size_t input : found->second.inputs)
      if (!llvm::is_contained(step.inputs, input))
        step.inputs.push_back(input);
    if (found->second.stream)
      std::tie(step.stream, step.overwritten) =
          std::pair(found->second.stream, found->second.overwritten);
  }

  void add(Step step, Value value) {
    constexpr size_t maxInputs = 16;
    if (!isStored(value) && step.inputs.size() <= maxInputs) {
      pending[value] = step;
      return;
    }
    for (size_t input : step.inputs)
      all[input].lastReader = all.size();
    step.value = value;
    pending[value] = {.inputs = {all.size()}};
    all.push_back(step);
  }

  bool isStored(Value value) const {
    Operation *op = value.getDefiningOp();
    if (isa<View, ConstantOp, IotaOp, DimsOp>(op) ||
        (value.hasOneUse() && isa<PadOp>(*value.user_begin())))
      return false;
    if (Operation *end = epilogues.lookup(op))
      return end == op;
    // Maps and reductions mostly run inside the kernels of their users.
    return !isa<MapOp, Reducing>(op) || llvm::any_of(op->getUsers(), [&](Operation *user) {
      return !isa<MapOp>(user) && !(isa<MapOp>(op) && isa<PoolOp, ReduceOp>(user));
    });
  }

  llvm::DenseMap<Operation *, Operation *> epilogues;
  /// What a kernel that reads a value has to read and do for it.
  llvm::DenseMap<Value, Step> pending;
};

/// The ops between two steps, and the rows of their values that each patch has.
class Stretch {
public:
  using Patch = llvm::DenseMap<Value, Rows>;

  /// `start` is null for the function's arguments. Nothing if an op on the way needs all rows.
  static std::optional<Stretch> between(Value start, Value end,
                                        const llvm::DenseSet<Value> &computed) {
    llvm::SetVector<Value> values;
    values.insert(end);
    Stretch stretch;
    for (size_t next = 0; next < values.size(); ++next) {
      Operation *op = values[next].getDefiningOp();
      std::optional<RowMap> map = op && values[next] != start ? RowMap::of(op) : std::nullopt;
      if (!map && values[next] != start && computed.contains(values[next]))
        return std::nullopt;
      if (!map)
        continue;
      if (stretch.ops.size() == maxStretchOps ||
          llvm::any_of(op->getOperands().drop_front(map->operands),
                       [&](Value x) { return computed.contains(x); }))
        return std::nullopt;
      stretch.ops.emplace_back(op, *map);
      values.insert_range(op->getOperands().take_front(map->operands));
    }
    llvm::sort(stretch.ops, [](auto &a, auto &b) { return a.first->isBeforeInBlock(b.first); });
    return stretch;
  }

  Value getEnd() const { return ops.back().first->getResult(0); }

  /// Fails if a patch would read nothing but padding, or the code be too long.
  bool cut(int64_t count) {
    patches.clear();
    runs.clear();
    int64_t rows = countRows(getEnd()), height = llvm::divideCeilSigned(rows, count);
    for (int64_t begin = 0; begin < rows; begin += height) {
      Patch patch{{getEnd(), {begin, std::min(begin + height, rows)}}};
      for (auto &[op, map] : llvm::reverse(ops))
        for (Value operand : op->getOperands().take_front(map.operands)) {
          Rows read = getReadRows(op, map, patch),
               &all = patch.try_emplace(operand, read).first->second;
          if (read.count() <= 0)
            return false;
          all = {std::min(all.begin, read.begin), std::max(all.end, read.end)};
        }
      patches.push_back(std::move(patch));
      if (continuesRun())
        ++runs.back();
      else
        runs.push_back(1);
    }
    return runs.size() <= maxCopies;
  }

  /// The share of a value's rows that the largest patch has, and that all have together.
  std::pair<double, double> getShares(Value value) const {
    int64_t most = 0, total = 0;
    for (const Patch &patch : patches) {
      auto found = patch.find(value);
      if (found == patch.end())
        return {1, 1};
      most = std::max(most, found->second.count());
      total += found->second.count();
    }
    return {double(most) / double(countRows(value)), double(total) / double(countRows(value))};
  }

  /// Patches that are alike become a loop.
  void rewrite() {
    Operation *last = ops.back().first;
    mlir::OpBuilder builder(last);
    GraphBuilder graph(builder, last->getLoc());
    SmallVector<Value> parts;
    ArrayRef<Patch> rest = patches;
    for (int64_t length : runs) {
      const Patch &first = rest[0], &second = rest[length > 1];
      Value stack = iterate(graph, length, {}, [&](const Expr &iteration, ValueRange) {
        return SmallVector<Value>{compute(graph, first, second, iteration)};
      })[0];
      parts.push_back(mergeAxes(graph, graph.moveAxis(stack, 0, rowAxis), rowAxis, 2));
      rest = rest.drop_front(length);
    }
    getEnd().replaceAllUsesWith(graph.concat(parts, rowAxis));
  }

  SmallVector<std::pair<Operation *, RowMap>> ops;

private:
  static Rows getReadRows(Operation *op, const RowMap &map, const Patch &patch) {
    Rows padded = map.getPaddedRows(patch.at(op->getResult(0)));
    return {std::max<int64_t>(padded.begin, 0), std::min(padded.end, countRows(op->getOperand(0)))};
  }

  static std::pair<int64_t, int64_t> getPadding(Operation *op, const RowMap &map,
                                                const Patch &patch) {
    Rows padded = map.getPaddedRows(patch.at(op->getResult(0))), read = getReadRows(op, map, patch);
    return {read.begin - padded.begin, padded.end - read.end};
  }

  /// Whether the last patch is the one before it, moved as far as that one was.
  bool continuesRun() const {
    if (runs.empty())
      return false;
    const Patch &patch = patches.back(), &before = patches.end()[-2];
    auto isAlike = [&](const auto &entry) {
      Rows rows = entry.second, other = before.at(entry.first);
      return rows.count() == other.count() &&
             (runs.back() == 1 ||
              rows.begin - other.begin == other.begin - patches.end()[-3].at(entry.first).begin);
    };
    return llvm::all_of(patch, isAlike) && llvm::all_of(ops, [&](const auto &entry) {
             return getPadding(entry.first, entry.second, patch) ==
                    getPadding(entry.first, entry.second, before);
           });
  }

  /// The patch that is `iteration` times as far from `first` as `second` is.
  Value compute(GraphBuilder &graph, const Patch &first, const Patch &second,
                const Expr &iteration) const {
    auto interpolate = [&](Rows from, Rows to) {
      return from.begin + iteration * (to.begin - from.begin);
    };
    llvm::DenseMap<Value, Value> parts;
    for (auto &[op, map] : ops) {
      graph.setLocation(op->getLoc());
      Rows read = getReadRows(op, map, first);
      Expr begin = interpolate(read, getReadRows(op, map, second));
      SmallVector<Value> operands(op->getOperands());
      for (Value &operand : llvm::MutableArrayRef(operands).take_front(map.operands))
        if (Value part = parts.lookup(operand))
          operand = graph.sliceAxis(part, rowAxis,
                                    begin - interpolate(first.at(operand), second.at(operand)),
                                    read.count());
        else
          operand =
              sliceUnderBroadcast(graph, operand,
                                  Box{Shape(rankOf(operand), 0), Shape(shapeOf(operand))}.with(
                                      rowAxis, begin, read.count()));
      Value result = op->getResult(0);
      parts[result] =
          cloneForRows(graph, op, operands, first.at(result).count(), getPadding(op, map, first));
    }
    return parts.at(getEnd());
  }

  std::vector<Patch> patches;
  /// The lengths of the runs of patches that are alike.
  SmallVector<int64_t> runs;
};

class Chooser {
public:
  Chooser(FuncOp function, std::optional<double> allowance)
      : block(function.front()), allowance(allowance), estimate(function), steps(block),
        live(steps.measure(0, steps.all.size(), [&](Value value) { return getBytes(value); })) {
    for (const Step &step : steps.all)
      computed.insert(step.value);
    for (Operation &op : block) {
      if (llvm::any_of(op.getOperands(), [&](Value operand) { return computed.contains(operand); }))
        computed.insert_range(op.getResults());
      totalWork += getWork(&op);
    }
  }

  std::optional<Stretch> run() {
    if (live.empty())
      return std::nullopt;
    size_t peak = llvm::max_element(live) - live.begin();
    best = {live[peak], 0};
    // A stretch starts after, and ends with, a step whose value is all that the later ones read.
    SmallVector<size_t> starts{0}, ends;
    size_t reach = 0;
    for (auto [number, step] : llvm::enumerate(steps.all)) {
      if (reach <= number && number < peak)
        starts.push_back(number + 1);
      else if (reach <= number && ends.size() < maxEnds)
        ends.push_back(number + 1);
      reach = std::max(reach, step.lastReader);
    }
    // The smaller the value that it starts from, the more it can save.
    llvm::sort(starts, [&](size_t a, size_t b) {
      return std::pair(getBytes(getStart(a)), a) < std::pair(getBytes(getStart(b)), b);
    });
    size_t tried = 0;
    for (size_t first : starts) {
      ArrayRef<size_t> possible =
          ArrayRef(ends).take_while([&](size_t end) { return tryStretch(first, end); });
      if (!possible.empty() && ++tried == maxStarts)
        break;
    }
    return allowance || best.peak <= live[peak] * (1 - leastSaving) ? std::move(chosen)
                                                                    : std::nullopt;
  }

private:
  struct Cost {
    double peak, extraWork;
  };

  Value getStart(size_t first) const { return first ? steps.all[first - 1].value : Value(); }

  /// The caller brings the memory of the outputs.
  double getBytes(Value value) const {
    bool isOutput = !value || llvm::is_contained(value.getUsers(), block.getTerminator());
    return isOutput ? 0 : double(estimate(byteCountOf(value)));
  }

  double getWork(Operation *op) const {
    if (!isa<MapOp, Reducing>(op))
      return 0;
    Expr terms = isa<Reducing>(op) ? product(getReductionExtents(op)) : 1;
    return double(estimate(elementCountOf(op->getResult(0)))) * double(estimate(terms));
  }

  bool isBetter(const Cost &cost) const {
    if (allowance && best.peak <= *allowance)
      return cost.peak <= *allowance && cost.extraWork < best.extraWork;
    // A sliver of memory is not worth more work.
    constexpr double sliver = 0.02;
    bool isLower =
        cost.peak < best.peak * (cost.extraWork > best.extraWork && !allowance ? 1 - sliver : 1);
    return isLower && (allowance || cost.extraWork <= freeWork * totalWork);
  }

  /// Tries the steps from `first` up to `end`, and tells whether they can run in patches.
  bool tryStretch(size_t first, size_t end) {
    Value start = getStart(first), last = steps.all[end - 1].value;
    std::optional<Stretch> stretch = Stretch::between(start, last, computed);
    if (!stretch || stretch->ops.empty())
      return false;
    double outside = 0;
    for (auto [number, bytes] : llvm::enumerate(live))
      outside = number < first || number >= end ? std::max(outside, bytes) : outside;
    for (int64_t count : patchCounts) {
      if (count >= 2 * countRows(last) || !stretch->cut(count))
        continue;
      SmallVector<double> inside = steps.measure(first, end, [&](Value value) {
        return value == last ? 0 : getBytes(value) * stretch->getShares(value).first;
      });
      Cost cost{std::max(outside, getBytes(start) + getBytes(last) + *llvm::max_element(inside)),
                0};
      for (Operation *op : llvm::make_first_range(stretch->ops))
        cost.extraWork += getWork(op) * (stretch->getShares(op->getResult(0)).second - 1);
      if (isBetter(cost))
        std::tie(best, chosen) = std::pair(cost, *stretch);
      // More patches would only add work.
      if (cost.peak == outside || (!allowance && cost.extraWork > freeWork * totalWork))
        break;
    }
    return true;
  }

  mlir::Block &block;
  std::optional<double> allowance;
  Estimator estimate;
  Steps steps;
  /// At each step, without patches.
  SmallVector<double> live;
  /// The values that take a stored one to compute.
  llvm::DenseSet<Value> computed;
  double totalWork = 0;
  Cost best{};
  std::optional<Stretch> chosen;
};

struct SplitIntoPatchesPass : impl::SplitIntoPatchesBase<SplitIntoPatchesPass> {
  using Base::Base;

  void runOnOperation() override {
    TargetAttr target = requireTarget(getOperation());
    if (!target)
      return signalPassFailure();
    FuncOp function = findFunction(getOperation());
    if (!function || target.getGpu() || (allowance < 0 && !target.isMicrocontroller()))
      return;
    std::optional<double> bytes = allowance < 0 ? std::nullopt : std::optional<double>(allowance);
    if (std::optional<Stretch> stretch = Chooser(function, bytes).run()) {
      stretch->rewrite();
      eraseDeadOps(function.front());
    }
  }
};

} // namespace
} // namespace tenon
