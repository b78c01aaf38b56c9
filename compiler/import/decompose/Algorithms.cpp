// Prefix sums, sorting and elimination, each arranged to take few steps that do much at once.
#include "compiler/import/decompose/Algorithms.h"

#include "compiler/import/decompose/Statistics.h"

namespace tenon {
namespace {

using enum Function;
using enum ElementType;

/// Along axis 0, a step for each position: the total, and the running values.
SmallVector<Value> accumulateRows(GraphBuilder &graph, const Combiner &combiner, Value rows,
                                  bool exclusive) {
  Value neutral = graph.splat(elementTypeOf(rows), shapeOf(rows).drop_front(), combiner.neutral);
  return iterate(graph, graph.extent(rows, 0), neutral, [&](const Expr &step, ValueRange before) {
    Value after = combiner.apply(before[0], pick(graph, rows, 0, step));
    return SmallVector<Value>{after, exclusive ? before[0] : after};
  });
}

Value numberPositions(GraphBuilder &graph, Value like) {
  return graph.convert(graph.iota(shapeOf(like), -1), I32);
}

/// Along the last axis, a pass over the keys for each one that is picked.
Value selectTop(GraphBuilder &graph, Value keys, const Expr &count, bool largest) {
  Value positions = numberPositions(graph, keys), all = graph.splat(Bool, shapeOf(keys), 1);
  Value winners = iterate(graph, count, all, [&](const Expr &, ValueRange isLeft) {
    Value candidates = graph.select(isLeft[0], keys, largest ? -INFINITY : INFINITY);
    Value isBest = graph.map(Eq, {keys, graph.reduce(largest ? Max : Min, candidates, -1)});
    isBest = graph.map(And, {isBest, isLeft[0]});
    Value winner = graph.reduce(Min, graph.select(isBest, positions, INT32_MAX), -1);
    return SmallVector<Value>{graph.map(And, {isLeft[0], graph.map(Ne, {positions, winner})}),
                              graph.squeeze(winner, -1)};
  })[1];
  return graph.moveAxis(winners, 0, -1);
}

/// A bitonic network along the last axis, in the form where every comparison puts the better key
/// first. That form sorts any length, as if worst keys stood beyond its end.
Value sortPositions(GraphBuilder &graph, Value keys, bool largest) {
  Expr length = graph.extent(keys, -1), stepCount;
  SmallVector<int32_t> masks; // in a step, position i meets i ^ mask
  for (int stage = 0; stage < 31 && !provablyLessEqual(length, int64_t(1) << stage); ++stage) {
    masks.push_back(int32_t((int64_t(2) << stage) - 1));
    for (int bit = stage - 1; bit >= 0; --bit)
      masks.push_back(1 << bit);
    stepCount += (stage + 1) * min(floorDiv(length, (int64_t(1) << stage) + 1), 1);
  }
  Value table = graph.constant(HostTensor::from<int32_t>(I32, std::ssize(masks), masks));
  Value own = graph.convert(graph.iota(length, 0), I32),
        end = graph.convert(graph.dim(length), I32);
  return iterate(graph, stepCount, {keys, numberPositions(graph, keys)},
                 [&](const Expr &step, ValueRange state) {
                   Value other = graph.map(Xor, {own, pick(graph, table, 0, step)});
                   other = graph.select(graph.map(Lt, {other, end}), other, own);
                   Value otherKeys = graph.take(state[0], other, -1),
                         otherPositions = graph.take(state[1], other, -1);
                   Value isTied = graph.map(Eq, {otherKeys, state[0]}),
                         isEarlier = graph.map(Lt, {otherPositions, state[1]});
                   Value isBetter = graph.select(
                       isTied, isEarlier, graph.map(largest ? Gt : Lt, {otherKeys, state[0]}));
                   Value swaps = graph.map(Eq, {isBetter, graph.map(Lt, {own, other})});
                   return SmallVector<Value>{graph.select(swaps, otherKeys, state[0]),
                                             graph.select(swaps, otherPositions, state[1])};
                 })[1];
}

} // namespace

Value accumulate(GraphBuilder &graph, Function function, Value input, int64_t axis, bool exclusive,
                 bool isReversed) {
  auto apply = [&](Value a, Value b) { return graph.map(function, {a, b}); };
  return accumulate(graph, {apply, double(function == Mul)}, input, axis, exclusive, isReversed);
}

Value accumulate(GraphBuilder &graph, const Combiner &combiner, Value input, int64_t axis,
                 bool exclusive, bool isReversed) {
  if (isReversed)
    return reverse(graph, accumulate(graph, combiner, reverse(graph, input, axis), axis, exclusive),
                   axis);
  constexpr int64_t blockSize = 32, wideRow = 1024;
  Value rows = graph.moveAxis(widen(graph, input), axis, 0);
  if (graph.hasFailed())
    return input;
  Expr length = graph.extent(rows, 0);
  if (provablyLessEqual(length, 2 * blockSize) ||
      provablyLessEqual(wideRow, product(shapeOf(rows).drop_front()))) {
    rows = accumulateRows(graph, combiner, rows, exclusive)[1];
  } else {
    // A step for each of many narrow rows would be all overhead. Go through all the blocks of the
    // axis side by side instead, and then through their totals.
    Expr blocks = ceilDiv(length, blockSize);
    rows = padAxis(graph, rows, 0, 0, blocks * blockSize - length, combiner.neutral);
    rows = graph.moveAxis(reshapeAxes(graph, rows, 0, 1, {blocks, blockSize}), 1, 0);
    if (graph.hasFailed())
      return input;
    SmallVector<Value> within = accumulateRows(graph, combiner, rows, exclusive);
    rows = combiner.apply(within[1],
                          accumulateRows(graph, combiner, within[0], /*exclusive=*/true)[1]);
    rows = graph.sliceAxis(mergeAxes(graph, graph.moveAxis(rows, 0, 1), 0, 2), 0, 0, length);
  }
  return graph.convert(graph.moveAxis(rows, 0, axis), elementTypeOf(input));
}

Value findTop(GraphBuilder &graph, Value input, int64_t axis, const Expr &count, bool largest) {
  constexpr int64_t maxSelected = 32; // beyond this, sorting takes fewer passes
  Expr length = graph.extent(input, axis);
  graph.require({count, length - count}, "cannot pick {0} of {1} elements", {count, length});
  graph.require(INT32_MAX - length, "cannot order {0} elements; the limit is 2^31 - 1", length);
  Value keys = graph.moveAxis(widen(graph, input), axis, -1);
  if (isFloat(elementTypeOf(keys)))
    keys = graph.select(graph.map(IsNan, {keys}), INFINITY, keys);
  Value positions = provablyLessEqual(count, maxSelected)
                        ? selectTop(graph, keys, count, largest)
                        : graph.sliceAxis(sortPositions(graph, keys, largest), -1, 0, count);
  return graph.convert(graph.moveAxis(positions, -1, axis), I64);
}

// Gaussian elimination with complete pivoting. A pivot is then 0 only if all that is left is, which
// makes the gradient right for a singular matrix too. The pivot's row is finished with after its
// step, so of each exchange of rows only the other half is carried out.
Value determinant(GraphBuilder &graph, Value input) {
  Expr size = graph.unify(graph.extent(input, -2), graph.extent(input, -1),
                          "a matrix of {0} by {1} is not square");
  if (graph.hasFailed())
    return input;
  Value matrices = widen(graph, input), rows = positionsAlong(graph, size, 0, 2);
  Shape batch(shapeOf(input).drop_back(2)), rowShape = batch, scalarShape = batch;
  rowShape.append({1, shapeOf(input).back()});
  scalarShape.append({1, 1});
  Value ones = graph.splat(elementTypeOf(matrices), scalarShape, 1);
  if (size == 0)
    return graph.splat(elementTypeOf(input), batch, 1);
  Value result = iterate(graph, size, {matrices, ones}, [&](const Expr &step, ValueRange state) {
    auto column = [&](Value matrix) { return graph.sliceAxis(matrix, -1, step, 1); };
    Value diagonal = graph.dim(step), columns = graph.iota(size, 0);
    Value isOpen = graph.map(Ge, {graph.map(Min, {rows, columns}), diagonal});
    auto getMagnitudes = [&](Value matrix) {
      return graph.select(isOpen, graph.map(Abs, {matrix}), -1);
    };
    Value best =
        findExtreme(graph, Max, graph.reduce(Max, getMagnitudes(state[0]), -2), -1, /*last=*/false);
    Value sources = graph.select(graph.map(Eq, {columns, diagonal}), best,
                                 graph.select(graph.map(Eq, {columns, best}), diagonal, columns));
    Value matrix = takeAlong(graph, state[0], graph.broadcast(sources, shapeOf(state[0])),
                             std::ssize(batch) + 1);

    Value chosen = findExtreme(graph, Max, column(getMagnitudes(matrix)), -2, /*last=*/false);
    Value pivotRow = takeAlong(graph, matrix, graph.broadcast(chosen, rowShape), std::ssize(batch));
    Value pivot = column(pivotRow), isChosen = graph.map(Eq, {rows, chosen});
    Value exchanged = graph.select(isChosen, graph.sliceAxis(matrix, -2, step, 1), matrix);
    Value divisor = graph.select(graph.map(Eq, {pivot, 0}), 1, pivot);
    Value factors =
        graph.div(graph.select(graph.map(Gt, {rows, diagonal}), column(exchanged), 0), divisor);
    Value isEven =
        graph.map(Eq, {graph.map(Eq, {chosen, diagonal}), graph.map(Eq, {best, diagonal})});
    Value signedPivot = graph.select(isEven, pivot, graph.map(Neg, {pivot}));
    return SmallVector<Value>{graph.sub(exchanged, graph.mul(factors, pivotRow)),
                              graph.mul(state[1], signedPivot)};
  })[1];
  return graph.convert(graph.reshape(result, batch), elementTypeOf(input));
}

} // namespace tenon
