// The gradients of pooling. Sums, and minima and maxima of small windows, are read off for each
// element of the input; the rest are reductions over gathered windows, scattered back.
#include "compiler/autodiff/rules/Rules.h"

#include "compiler/dialect/BackwardWindows.h"

namespace tenon::autodiff {
namespace {

using enum Function;

/// The code for the winner of a window grows with its span, and names the winner in one byte.
constexpr int64_t maxUnrolledSpan = 81;
constexpr ElementType winnerType = ElementType::U8;

using Offset = SmallVector<int64_t>;

class Pool {
public:
  Pool(PoolOp op, Sweep &sweep)
      : op(op), sweep(sweep), graph(sweep.graph), source(op.getInput(), sweep),
        strides(limitStrides(op.getStrides(), shapeOf(op.getInput()))) {
    for (int64_t axis : llvm::seq(rankOf(op))) {
      spans.push_back((op.getWindow()[axis] - 1) * op.getDilations()[axis] + 1);
      phases.emplace_back(spans[axis], strides[axis], source.origin[axis],
                          shapeOf(source.value)[axis]);
    }
  }

  void differentiate(Value adjoint) {
    double span = 1;
    for (int64_t length : spans)
      span *= double(length);
    bool isDilated = Axes(spans) != op.getWindow();
    if (op.getFunction() == Add && !isDilated)
      return sweep.add(source.value, [&] { return spreadSums(adjoint); });
    if ((op.getFunction() != Min && op.getFunction() != Max) || span > maxUnrolledSpan)
      return sweep.add(op.getInput(), [&] { return scatterWindows(adjoint); });
    // The winner is the result, so a relu's mask can be applied to the smaller tensor.
    Value target = source.value;
    if (Value rectified = matchRelu(target)) {
      target = rectified;
      adjoint = graph.select(graph.map(Le, {op.getResult(), 0}), 0, adjoint);
    }
    sweep.add(target, [&] { return routeToWinners(adjoint); });
  }

private:
  /// A box sum is separable, and so is its transpose.
  Value spreadSums(Value adjoint) {
    for (int64_t axis : llvm::seq(rankOf(op))) {
      Value aligned = phases[axis].align(graph, adjoint, axis);
      SmallVector<Value> parts;
      for (const PhaseRun &run : phases[axis].getRuns()) {
        Offset ones(rankOf(op), 1), window = ones;
        window[axis] = run.taps;
        Value sums = phases[axis].select(graph, aligned, axis, run);
        if (run.taps > 1)
          sums = graph.pool(Add, sums, window, ones, ones);
        sums = graph.unsqueeze(sums, axis + 1);
        if (graph.hasFailed())
          return sums;
        Shape shape(shapeOf(sums));
        shape[axis + 1] = run.count;
        parts.push_back(graph.broadcast(sums, shape));
      }
      adjoint = phases[axis].interleave(graph, graph.concat(parts, axis + 1), axis);
    }
    return adjoint;
  }

  /// The elements of a window count from 1, in row-major order. Other offsets are 0.
  int64_t getNumber(const Offset &offset) {
    int64_t number = 0;
    for (auto [distance, size, dilation] : llvm::zip(offset, op.getWindow(), op.getDilations())) {
      if (distance % dilation != 0 || distance / dilation >= size)
        return 0;
      number = number * size + distance / dilation;
    }
    return number + 1;
  }

  /// The number of the first element of each window that is its result, as PyTorch picks it.
  Value findWinners() {
    Value winners;
    SmallVector<Offset> offsets = listCoordinates(spans);
    for (const Offset &offset : llvm::reverse(offsets)) {
      auto number = double(getNumber(offset));
      if (number == 0)
        continue;
      Value element = graph.slice(op.getInput(), toShape(offset), strides, shapeOf(op));
      winners = winners ? graph.select(attains(graph, element, op), number, winners)
                        : graph.splat(winnerType, shapeOf(op), number);
    }
    return winners;
  }

  Value routeToWinners(Value adjoint) {
    Value winners = findWinners();
    Offset taps, counts, phaseAxes, tableShape;
    Shape blocks;
    for (auto [axis, along] : llvm::enumerate(phases)) {
      adjoint = along.align(graph, adjoint, int64_t(axis));
      winners = along.align(graph, winners, int64_t(axis));
      taps.push_back(along.getTaps());
      counts.push_back(along.getCount());
      blocks.push_back(along.getBlocks());
      phaseAxes.push_back(2 * int64_t(axis) + 1);
      tableShape.append({1, along.getCount()});
    }
    // [(blocks, phases)...], from each window that covers a block.
    Value sum;
    for (const Offset &tap : listCoordinates(taps)) {
      HostTensor numbers(winnerType, tableShape);
      for (auto [position, offset] : llvm::enumerate(listCoordinates(counts))) {
        for (auto [distance, steps, stride] : llvm::zip(offset, tap, strides))
          distance += steps * stride;
        numbers.set(int64_t(position), double(getNumber(offset)));
      }
      if (llvm::all_of(numbers.getBytes(), [](char number) { return number == 0; }))
        continue;
      Shape starts;
      for (auto [count, steps] : llvm::zip(taps, tap))
        starts.push_back(count - 1 - steps);
      auto shift = [&](Value aligned) {
        return graph.unsqueeze(graph.slice(aligned, starts, Offset(taps.size(), 1), blocks),
                               phaseAxes);
      };
      Value winner = shift(winners), isWinner = graph.map(Eq, {winner, graph.constant(numbers)});
      Value term = graph.select(isWinner, shift(adjoint), 0);
      sum = sum ? graph.add(sum, term) : term;
    }
    for (auto [axis, along] : llvm::enumerate(phases))
      sum = along.interleave(graph, sum, int64_t(axis));
    return sum;
  }

  Value scatterWindows(Value adjoint) {
    // The windows are [positions..., elements].
    int64_t rank = rankOf(op);
    Shape shape(shapeOf(op)), window = toShape(op.getWindow());
    shape.push_back(product(window));
    SmallVector<Value> indices;
    Offset axes;
    for (auto [axis, stride, dilation] : llvm::enumerate(strides, op.getDilations())) {
      axes.push_back(window[axis] == 1 && stride == 1 ? int64_t(axis) : -1);
      if (axes.back() >= 0)
        continue;
      Value offset = graph.reshape(graph.iota(window, int64_t(axis)), shape.back());
      Value start = graph.mul(graph.iota(shape, int64_t(axis)), graph.dim(stride));
      indices.push_back(graph.add(start, graph.mul(offset, graph.dim(dilation))));
    }
    if (indices.empty())
      return adjoint;
    Value windows = graph.gather(op.getInput(), indices, axes, shape);
    Value result = graph.unsqueeze(op, rank), updates = graph.unsqueeze(adjoint, rank);
    if (op.getFunction() == Min || op.getFunction() == Max) {
      Value numbers = graph.iota(shape, rank), isExtreme = attains(graph, windows, result);
      Value winners =
          graph.reduce(Min, graph.select(isExtreme, numbers, graph.dim(shape.back())), rank);
      updates = graph.select(graph.map(Eq, {numbers, winners}), updates, 0);
    } else {
      updates = differentiateReduction(graph, op.getFunction(), windows, result, rank, updates);
    }
    return graph.scatter(Add, sweep.zerosLike(op.getInput()), updates, indices, axes);
  }

  PoolOp op;
  Sweep &sweep;
  GraphBuilder &graph;
  WindowSource source;
  Offset strides, spans;
  SmallVector<Phases, 4> phases;
};

void differentiatePool(PoolOp op, Value adjoint, Sweep &sweep) {
  Pool(op, sweep).differentiate(adjoint);
}

constexpr Rule rules[] = {rule<PoolOp, differentiatePool>};

} // namespace

const ArrayRef<Rule> poolingRules = rules;

} // namespace tenon::autodiff
