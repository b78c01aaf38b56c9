// Scans, sorting, search and elimination, as the formats' operators ask for them.
#include "compiler/import/decompose/Algorithms.h"

#include "compiler/dialect/Algorithms.h"
#include "compiler/import/decompose/Statistics.h"

namespace tenon {

using enum Function;
using enum ElementType;

Value accumulate(GraphBuilder &graph, Function function, Value input, int64_t axis, bool exclusive,
                 bool isReversed) {
  return scanAxis(graph, function, input, axis, exclusive, isReversed);
}

Value accumulate(GraphBuilder &graph, const Combiner &combiner, Value input, int64_t axis,
                 bool exclusive, bool isReversed) {
  return scanInSteps(graph, combiner.apply, combiner.neutral, input, axis, exclusive, isReversed);
}

Value logCumSumExp(GraphBuilder &graph, Value input, int64_t axis) {
  auto apply = [&](Value a, Value b) { return logAddExp(graph, a, b); };
  return accumulate(graph, {apply, -INFINITY}, input, axis, /*exclusive=*/false);
}

Value findTop(GraphBuilder &graph, Value input, int64_t axis, const Expr &count, bool largest) {
  Value positions = sortKeys(graph, graph.moveAxis(input, axis, -1), count, largest);
  return graph.convert(graph.moveAxis(positions, -1, axis), I64);
}

// A step for each bit of the result.
Value bisect(GraphBuilder &graph, Value sorted, Value targets, Function stops) {
  Expr length = graph.extent(sorted, -1), stepCount;
  graph.require(INT32_MAX - length, "cannot search {0} elements; the limit is 2^31 - 1", length);
  for (int bit = 0; bit < 31 && !provablyLess(length, int64_t(1) << bit); ++bit)
    stepCount += min(floorDiv(length, int64_t(1) << bit), 1);
  Value start = graph.splat(I32, shapeOf(targets), 0), end = graph.convert(graph.dim(length), I32);
  if (stepCount == 0 || graph.hasFailed())
    return graph.convert(start, I64);
  SmallVector<Value> found =
      iterate(graph, stepCount, start, [&](const Expr &step, ValueRange passed) {
        Value bit = graph.convert(graph.dim(stepCount - 1 - step), I32);
        Value next = graph.map(Min, {graph.add(passed[0], graph.map(Shl, {1, bit})), end});
        Value element = takeAlong(graph, sorted, graph.sub(next, 1), rankOf(sorted) - 1);
        return SmallVector<Value>{
            graph.select(graph.map(stops, {element, targets}), passed[0], next)};
      });
  return found.empty() ? start : graph.convert(found[0], I64);
}

// Gaussian elimination with complete pivoting. A pivot is then 0 only if all that is left is, which
// makes the gradient right for a singular matrix too. The pivot's row is finished with after its
// step, so of each exchange of rows only the other half is carried out.
static Value eliminateCompletely(GraphBuilder &graph, Value input, const Expr &size) {
  Value matrices = widen(graph, input), rows = positionsAlong(graph, size, 0, 2);
  Shape batch(shapeOf(input).drop_back(2)), rowShape = batch, scalarShape = batch;
  rowShape.append({1, shapeOf(input).back()});
  scalarShape.append({1, 1});
  Value ones = graph.splat(elementTypeOf(matrices), scalarShape, 1);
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
  return graph.reshape(result, batch);
}

/// Gauss-Jordan elimination on axes `rowAxis` and the next of three. Each row in turn has its
/// largest element for a pivot, whose column then is 1 there and 0 in the others. Gives the result,
/// and the pivots and their columns as [rows, matrices].
static SmallVector<Value> eliminateRows(GraphBuilder &graph, Value panel, int64_t rowAxis) {
  int64_t columnAxis = rowAxis + 1;
  Expr count = graph.extent(panel, rowAxis);
  Value columns =
      graph.convert(positionsAlong(graph, graph.extent(panel, columnAxis), columnAxis, 3), I32);
  Shape factorShape(shapeOf(panel));
  factorShape[columnAxis] = 1;
  return iterate(graph, count, panel, [&](const Expr &step, ValueRange state) {
    Value row = graph.sliceAxis(state[0], rowAxis, step, 1);
    Value chosen = graph.convert(
        findExtreme(graph, Max, graph.map(Abs, {row}), columnAxis, /*last=*/false), I32);
    Value factors = takeAlong(graph, state[0], graph.broadcast(chosen, factorShape), columnAxis);
    Value pivot = graph.sliceAxis(factors, rowAxis, step, 1);
    row = graph.div(row, graph.select(graph.map(Eq, {pivot, 0}), 1, pivot));
    row = graph.select(graph.map(Eq, {columns, chosen}), 1, row);
    // Scatters change the panel where it lies. A new value would be copied back in each step.
    SmallVector<int64_t> axes = shareAllAxesBut(rowAxis, 3);
    Value next = graph.scatter(Add, state[0], graph.mul(graph.map(Neg, {factors}), row),
                               positionsAlong(graph, count, rowAxis, 3), axes);
    next = graph.scatter(std::nullopt, next, row, graph.dim(step), axes);
    return SmallVector<Value>{next, flatten(graph, pivot), flatten(graph, chosen)};
  });
}

// Partial pivoting, in which nothing is exchanged. Small matrices go side by side in the lanes of
// vectors. Of a large one a panel of rows is eliminated at a time, and one product does the rest.
static Value eliminateByPanels(GraphBuilder &graph, Value input, const Expr &size) {
  constexpr int64_t panelRows = 16;
  Expr count = product(shapeOf(input).drop_back(2));
  Value matrices = graph.reshape(widen(graph, input), {count, size, size});
  SmallVector<Value> found;
  if (provablyLessEqual(size, panelRows)) {
    found = eliminateRows(graph, graph.moveAxis(matrices, 0, 2), 0);
  } else {
    Expr panels = ceilDiv(size, panelRows), height = panels * panelRows;
    matrices = padAxis(graph, matrices, 1, 0, height - size);
    found = iterate(graph, panels, matrices, [&](const Expr &step, ValueRange state) {
      SmallVector<Value> own =
          eliminateRows(graph, graph.sliceAxis(state[0], 1, step * panelRows, panelRows), 1);
      Value chosen = graph.unsqueeze(graph.transpose(own[2], {1, 0}), 1);
      Value factors =
          takeAlong(graph, state[0], graph.broadcast(chosen, {count, height, panelRows}), 2);
      own[0] = graph.sub(state[0], graph.matmul(factors, own[0]));
      return own;
    });
    for (Value &list : llvm::drop_begin(found))
      list = graph.sliceAxis(mergeAxes(graph, list, 0, 2), 0, 0, size);
  }
  // The sign is that of the order of the columns.
  Value isLater =
      graph.map(Lt, {positionsAlong(graph, size, 0, 3), positionsAlong(graph, size, 1, 3)});
  Value isInverted =
      graph.map(And, {isLater, graph.map(Gt, {graph.unsqueeze(found[2], 1), found[2]})});
  Value inversions = graph.squeeze(graph.reduce(Add, graph.convert(isInverted, I32), {0, 1}), 0);
  Value volume = graph.reduce(Mul, found[1], 0);
  volume = graph.select(graph.map(Eq, {graph.map(And, {inversions, 1}), 0}), volume,
                        graph.sub(0, volume));
  return graph.reshape(volume, shapeOf(input).drop_back(2));
}

Value determinant(GraphBuilder &graph, Value input) {
  Expr size = graph.unify(graph.extent(input, -2), graph.extent(input, -1),
                          "a matrix of {0} by {1} is not square");
  if (graph.hasFailed())
    return input;
  if (size == 0)
    return graph.splat(elementTypeOf(input), shapeOf(input).drop_back(2), 1);
  Value sloped = eliminateCompletely(graph, input, size);
  if (graph.hasFailed())
    return input;
  Value value = eliminateByPanels(graph, graph.detach(input), size);
  return graph.convert(graph.map(Surrogate, {value, sloped}), elementTypeOf(input));
}

} // namespace tenon
