// Adds up the estimates of kernels over loops and branches.
#include "compiler/codegen/model/Scaling.h"

#include "compiler/codegen/Kernels.h"
#include "compiler/dialect/Estimator.h"

#include "tenon/abi.h"
#include "llvm/ADT/StringSet.h"

#include <map>

namespace tenon {
namespace {

/// What a launch takes even with nothing to do, and what waiting for other threads adds.
constexpr int64_t launchCycles = 40, barrierCycles = 2000;

Expr withParameters(const Expr &expr, LaunchOp launch) {
  mlir::DictionaryAttr parameters = launch.getParametersAttr();
  if (!parameters)
    return expr;
  return expr.substitute([&](const Atom &atom) {
    auto value = parameters.getAs<ExprsAttr>(atom.name);
    return value ? std::optional(value.getValue()[0]) : std::nullopt;
  });
}

/// The cycles and barriers of some steps.
struct Timing {
  double alone = 0, serial = 0, shared = 0, barriers = 0;

  void add(const Timing &other, double times = 1) {
    alone += other.alone * times;
    serial += other.serial * times;
    shared += other.shared * times;
    barriers += other.barriers * times;
  }
};

class Simulator {
public:
  Simulator(const Model &model, FuncOp function, int32_t threads)
      : model(model), estimate(function), threads(threads) {}

  Timing time(mlir::Block &block) {
    Timing total;
    for (Operation &op : block) {
      if (auto launch = dyn_cast<LaunchOp>(op)) {
        total.add(time(launch));
      } else if (auto loop = dyn_cast<LoopOp>(op)) {
        total.add(time(loop));
      } else if (auto branch = dyn_cast<IfOp>(op)) {
        Timing a = time(branch.getThenRegion().front()), b = time(branch.getElseRegion().front());
        total.add(a.alone > b.alone ? a : b);
      }
    }
    return total;
  }

private:
  int64_t countWorthwhile(double cycles) const {
    return int64_t(std::clamp<double>(cycles / TENON_MIN_THREAD_COST, 1, threads));
  }

  Timing time(LaunchOp launch) {
    auto [known, isNew] = kernelShares.try_emplace(model.getKernel(launch));
    if (isNew)
      known->second = countShares(known->first);
    auto evaluate = [&](const Expr &expr) { return std::max<int64_t>(estimate(expr), 1); };
    auto cycles = double(evaluate(estimateCycles(model, launch))) + launchCycles;
    int64_t shares = evaluate(withParameters(known->second, launch)),
            woken = countWorthwhile(cycles);
    double barriers = woken > 1;
    return {cycles, std::min(woken, shares) == 1 ? cycles : 0,
            cycles * double(llvm::divideCeilSigned(shares, woken)) / double(shares) +
                barriers * barrierCycles,
            barriers};
  }

  Timing time(LoopOp loop) {
    Expr iterations = loop.hasCount() ? loop.getTripCount() : 1;
    if (loop.getParallel()) {
      ParallelNest nest(loop);
      std::tie(loop, iterations) = std::pair(nest.loops.back(), nest.count);
    }
    Timing body = time(*loop.getBody()), total;
    int64_t count = std::max<int64_t>(estimate(iterations), 0);
    auto woken = int32_t(countWorthwhile(body.alone * double(count)));
    if (loop.getParallel() && woken > 1) {
      tenon_loop record = {.count = count,
                           .cost = int64_t(std::min(body.alone, 1e18)),
                           .launches = estimateIteration(model, loop).launches};
      if (int64_t whole = tenon_count_whole_iterations(&record, woken)) {
        total = {body.alone * double(whole), 0,
                 body.alone * double(llvm::divideCeilSigned(whole, int64_t(woken))) + barrierCycles,
                 1};
        count -= whole;
      }
    }
    total.add(body, double(count));
    return total;
  }

  const Model &model;
  Estimator estimate;
  int32_t threads;
  llvm::DenseMap<FuncOp, Expr> kernelShares;
};

} // namespace

ParallelNest::ParallelNest(LoopOp outermost) {
  for (LoopOp loop = outermost; loop;) {
    loops.push_back(loop);
    count *= max(loop.getTripCount(), 0);
    auto steps = loop.getBody()->without_terminator();
    auto inner = llvm::hasSingleElement(steps) ? dyn_cast<LoopOp>(*steps.begin()) : nullptr;
    bool joins = inner && inner.getParallel() && llvm::none_of(loops, [&](LoopOp outer) {
                   return inner.getTripCount().mentions(outer.getCounter());
                 });
    loop = joins ? inner : nullptr;
  }
}

Expr estimateCycles(const Model &model, LaunchOp launch) {
  return withParameters(model.kernelCycles[model.getKernelNumber(launch)], launch);
}

// The heaviest few launches follow the dimensions. A formula for all would be long.
Effort estimateIteration(const Model &model, LoopOp loop) {
  constexpr size_t maxFollowed = 4;
  constexpr int64_t maxLaunches = 1 << 20;
  llvm::StringSet<> inside;
  loop.walk([&](Operation *op) {
    if (auto inner = dyn_cast<LoopOp>(op))
      inside.insert(inner.getCounter());
    else if (auto size = dyn_cast<SizeOp>(op))
      inside.insert(size.getSymbol());
  });
  for (auto outer = loop->getParentOfType<LoopOp>(); outer;
       outer = outer->getParentOfType<LoopOp>())
    inside.insert(outer.getCounter());
  Estimator estimate(loop);
  auto toOutside = [&](const Expr &expr) {
    return expr.substitute([&](const Atom &atom) {
      Expr symbol = Expr::symbol(atom.name);
      return inside.contains(atom.name) ? Expr(estimate(symbol)) : symbol;
    });
  };
  Effort effort;
  std::multimap<int64_t, Expr, std::greater<>> parts;
  loop.walk([&](LaunchOp launch) {
    Expr times = 1;
    for (auto inner = launch->getParentOfType<LoopOp>(); inner != loop;
         inner = inner->getParentOfType<LoopOp>())
      times *= inner.hasCount() ? toOutside(inner.getTripCount()) : 1;
    Expr cycles = times * (toOutside(estimateCycles(model, launch)) + launchCycles);
    parts.emplace(estimate(cycles), cycles);
    effort.launches += std::clamp<int64_t>(estimate(times), 1, maxLaunches);
  });
  for (auto [position, part] : llvm::enumerate(parts))
    effort.cycles += position < maxFollowed ? part.second : Expr(part.first);
  return effort;
}

Scaling estimateScaling(const Model &model, FuncOp function, int32_t threads) {
  Timing total = Simulator(model, function, threads).time(function.front());
  if (total.alone == 0)
    return {};
  return {total.serial / total.alone, total.alone / total.shared,
          int64_t(std::min(total.barriers, 1e18))};
}

} // namespace tenon
