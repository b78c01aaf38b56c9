// A pool combines one axis at a time, and a long axis first in short runs, and then those. The work
// for each element then grows with the logarithm of the window. Nothing is ever subtracted, so a
// NaN, an infinity or an outlier reaches only the results whose windows hold it.
#include "compiler/transforms/Rewriting.h"
#include "compiler/transforms/layout/SplitWindows.h"

namespace tenon {
namespace {

/// What storing an element for another kernel costs, in additions.
constexpr double passCost = 8;
constexpr int64_t maxRun = 8, maxShifts = 5;

/// A window along one axis.
struct Line {
  int64_t size, stride, dilation;
};

class Separator {
public:
  Separator(GraphBuilder &graph, PoolOp pool)
      : graph(graph), pool(pool), function(pool.getFunction()),
        // Keeping a NaN takes further instructions.
        termCost(function != Function::Add && isFloat(elementTypeOf(pool)) ? 2.5 : 1) {}

  bool isWorthIt() {
    if (rankOf(pool) > 1 && skipsPadding(rankOf(pool) - 2))
      return true;
    // Both are for one result. Each axis leaves the strides of the later ones to be taken.
    double whole = termCost, apart = -passCost;
    for (int64_t axis : llvm::seq(rankOf(pool))) {
      Line line = getLine(axis);
      whole *= double(line.size);
      if (line.size > 1)
        apart = (apart + passCost) * double(line.stride) + plan(line).cost;
    }
    return apart > 0 && apart * 1.3 < whole;
  }

  Value build() {
    PadOp pad = findPadding();
    Value value = pad ? pad.getInput() : pool.getInput();
    if (function == Function::Add)
      value = widen(graph, value);
    for (int64_t axis : llvm::seq(rankOf(pool))) {
      if (pad)
        value = padAxis(graph, value, axis, pad.getLow()[axis], pad.getHigh()[axis], pad.getFill());
      value = combine(value, axis, getLine(axis), shapeOf(pool)[axis]);
    }
    return graph.convert(value, elementTypeOf(pool));
  }

private:
  struct Plan {
    /// How many neighbours a first pool combines; 1 for none.
    int64_t run;
    double cost;
  };

  /// Padding that pools to itself can wait until its axis has its turn.
  PadOp findPadding() {
    auto pad = pool.getInput().getDefiningOp<PadOp>();
    return pad && (function != Function::Add || matchNumber(pad.getFill()) == 0.0) ? pad : nullptr;
  }

  /// Whole rows of a plane are combined as shifted slices. Such a kernel is cut at the seams of
  /// their padding, which then is never stored.
  bool skipsPadding(int64_t axis) {
    PadOp pad = findPadding();
    int64_t size = getLine(axis).size;
    return pad && axis == rankOf(pool) - 2 && pool.getWindow().back() > 1 && size > 1 &&
           size <= maxShifts && pad.getLow()[axis] + pad.getHigh()[axis] != 0;
  }

  Line getLine(int64_t axis) {
    return {pool.getWindow()[axis], pool.getStrides()[axis], pool.getDilations()[axis]};
  }

  static Line overRuns(const Line &line, int64_t run) {
    return {line.size / run, line.stride, line.dilation * run};
  }

  /// What the whole runs leave over is one more run that overlaps them, unless that would count
  /// elements twice.
  int64_t countLeftTerms(int64_t size, int64_t run) const {
    return function == Function::Add ? size % run : size % run > 0;
  }

  Plan plan(const Line &line) const {
    Plan best{1, double(line.size) * termCost};
    int64_t shortest = line.size > maxRun * maxRun ? maxRun : 2;
    for (int64_t run = shortest; run <= std::min(maxRun, line.size / 2); ++run) {
      double cost = (double(run) * termCost + passCost) * double(line.stride) +
                    plan(overRuns(line, run)).cost +
                    double(countLeftTerms(line.size, run)) * termCost;
      if (cost < best.cost)
        best = {run, cost};
    }
    return best;
  }

  /// The first `count` windows along `axis`.
  Value combine(Value input, int64_t axis, const Line &line, const Expr &count) {
    auto shift = [&](Value value, int64_t element) {
      return graph.sliceAxis(value, axis, element * line.dilation, count, line.stride);
    };
    if (line.size == 1 || skipsPadding(axis)) {
      Value result = shift(input, 0);
      for (int64_t element : llvm::seq<int64_t>(1, line.size))
        result = graph.map(function, {result, shift(input, element)});
      return result;
    }
    int64_t run = plan(line).run, left = line.size % run;
    if (run == 1)
      return graph.sliceAxis(poolAxis(input, axis, line), axis, 0, count);
    Value runs = poolAxis(input, axis, {run, 1, line.dilation});
    Value result = combine(runs, axis, overRuns(line, run), count);
    if (function != Function::Add)
      return left ? graph.map(function, {result, shift(runs, line.size - run)}) : result;
    for (int64_t element : llvm::seq(line.size - left, line.size))
      result = graph.add(result, shift(input, element));
    return result;
  }

  /// Where the whole window does not fit even once, a shorter one still fits as often as needed.
  Value poolAxis(Value input, int64_t axis, const Line &line) {
    SmallVector<int64_t> window(rankOf(input), 1), strides = window, dilations = window;
    window[axis] = line.size, strides[axis] = line.stride, dilations[axis] = line.dilation;
    Shape shape(shapeOf(input));
    shape[axis] = countWindows(shape[axis], line.size, line.stride, line.dilation);
    return PoolOp::create(graph.getOpBuilder(), graph.getLocation(), typeOf(input).withShape(shape),
                          function, input, window, strides, dilations);
  }

  GraphBuilder &graph;
  PoolOp pool;
  Function function;
  double termCost;
};

} // namespace

Value separatePool(GraphBuilder &graph, PoolOp pool) {
  Separator separator(graph, pool);
  return pool.getFunction() != Function::Mul && elementCountOf(pool) != 0 && separator.isWorthIt()
             ? separator.build()
             : nullptr;
}

} // namespace tenon
