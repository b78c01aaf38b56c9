// Stream compaction over words of mask bits, and what is built on it.
#include "compiler/import/decompose/Selection.h"

#include "compiler/dialect/Constants.h"
#include "compiler/import/decompose/Algorithms.h"
#include "compiler/reference/KnownValues.h"

namespace tenon {
namespace {

using enum Function;
using enum ElementType;

constexpr int64_t wordBits = 32;

/// Of each u32, by adding up ever wider fields.
Value countBits(GraphBuilder &graph, Value words) {
  auto field = [&](Value x, double shift, uint32_t mask) {
    return graph.map(And, {shift != 0 ? graph.map(Shr, {x, shift}) : x, double(mask)});
  };
  words = graph.sub(words, field(words, 1, 0x55555555));
  words = graph.add(field(words, 0, 0x33333333), field(words, 2, 0x33333333));
  words = field(graph.add(words, graph.map(Shr, {words, 4})), 0, 0x0f0f0f0f);
  return graph.map(Shr, {graph.mul(words, 0x01010101), 24});
}

/// A vector of `count` in which each of `items` that `isKept` stands at its entry of `ranks`. The
/// others go to one more place, which is then cut off.
Value compact(GraphBuilder &graph, Value items, Value isKept, Value ranks, const Expr &count) {
  Value places = graph.select(isKept, ranks, graph.convert(graph.dim(count), U32));
  Value room = graph.splat(elementTypeOf(items), count + 1, 0);
  return graph.sliceAxis(graph.scatter(std::nullopt, room, items, places, -1), 0, 0, count);
}

std::optional<Value> findTrueInConstant(GraphBuilder &graph, Value mask) {
  std::optional<HostTensor> tensor = KnownValues().getConstant(mask);
  if (!tensor)
    return std::nullopt;
  SmallVector<int64_t> positions;
  for (int64_t position : llvm::seq(tensor->getElementCount()))
    if (tensor->getInteger(position))
      positions.push_back(position);
  return graph.constant(HostTensor::from<int64_t>(I64, std::ssize(positions), positions));
}

Value orderAscending(GraphBuilder &graph, Value keys) {
  return findTop(graph, keys, 0, graph.extent(keys, 0), /*largest=*/false);
}

/// The sort is stable, so sorting by each column from the last orders whole rows.
Value orderRows(GraphBuilder &graph, Value rows) {
  Expr width = graph.extent(rows, 1);
  if (width == 1)
    return orderAscending(graph, graph.squeeze(rows, 1));
  Value unsorted = graph.iota(graph.extent(rows, 0), 0);
  return iterate(graph, width, unsorted, [&](const Expr &step, ValueRange order) {
    Value keys = graph.take(pick(graph, rows, 1, width - 1 - step), order[0], 0);
    return SmallVector<Value>{graph.take(order[0], orderAscending(graph, keys), 0)};
  })[0];
}

/// Entry i of `values` goes to position order[i].
Value undoOrder(GraphBuilder &graph, Value values, Value order) {
  return graph.scatter(std::nullopt, graph.splat(I64, shapeOf(order), 0), values, order, -1);
}

/// A matrix with a row for each slice along an axis.
Value toRows(GraphBuilder &graph, Value input, int64_t axis) {
  Value rows = graph.moveAxis(input, axis, 0);
  if (graph.hasFailed())
    return rows;
  return graph.reshape(rows, {shapeOf(rows)[0], product(shapeOf(rows).drop_front())});
}

/// All but the values.
Distinct describeRuns(GraphBuilder &graph, Value rows) {
  Expr length = graph.extent(rows, 0);
  Value steps = graph.iota(length, 0);
  Value previous = graph.take(rows, graph.map(Max, {graph.sub(steps, 1), 0}), 0);
  Value differs = graph.squeeze(graph.reduce(Max, graph.map(Ne, {rows, previous}), 1), 1);
  Value isFirst = graph.map(Or, {differs, graph.map(Eq, {steps, 0})});
  Value starts = findTrue(graph, isFirst, "distinct");
  Value ends = graph.concat({starts, graph.dims(length, 1)}, 0);
  ends = graph.sliceAxis(ends, 0, 1, graph.extent(starts, 0));
  Value runs = accumulate(graph, Add, graph.convert(isFirst, I64), 0, /*exclusive=*/false);
  return {
      .firstPositions = starts, .inverse = graph.sub(runs, 1), .counts = graph.sub(ends, starts)};
}

} // namespace

Value toOrderedBits(GraphBuilder &graph, Value x) {
  x = widen(graph, x);
  ElementType type = elementTypeOf(x) == F64 ? I64 : I32;
  Value highest = graph.scalar(type, INFINITY), bits = graph.bitCast(x, type);
  Value magnitude = graph.map(And, {bits, highest});
  Value key = graph.select(graph.map(Lt, {bits, 0}), graph.map(Neg, {magnitude}), magnitude);
  return graph.select(graph.map(IsNan, {x}), highest, key);
}

// One vectorized pass packs the mask into words. Only the words that have a bit set are then looked
// at element by element, which is what makes a threshold over many scores cheap.
Value findTrue(GraphBuilder &graph, Value mask, StringRef hint) {
  Expr length = elementCountOf(mask), wordCount = ceilDiv(length, wordBits);
  graph.require(INT32_MAX - length, "cannot search {0} elements; the limit is 2^31 - 1", length);
  if (graph.hasFailed())
    return graph.iota(Expr(0), 0);
  if (std::optional<Value> positions = findTrueInConstant(graph, mask))
    return *positions;

  Value lanes = graph.convert(graph.iota(Expr(wordBits), 0), U32);
  Value laneBits = graph.map(Shl, {1, lanes});
  mask = padAxis(graph, graph.reshape(mask, length), 0, 0, wordCount * wordBits - length);
  mask = graph.reshape(mask, {wordCount, wordBits});
  Value words = graph.reduce(Add, graph.select(mask, laneBits, 0), 1);

  // Running counts of the words in use, and beside them of their bits.
  Value isUsed = graph.map(Ne, {words, 0});
  Value tallies = graph.concat({graph.convert(isUsed, U32), countBits(graph, words)}, 1);
  Value totals = graph.reduce(Add, tallies, 0);
  Value before = accumulate(graph, Add, tallies, 0, /*exclusive=*/true);
  Expr usedCount = graph.size(pick(graph, totals, 1, 0), wordCount, "words");
  Expr count = graph.size(pick(graph, totals, 1, 1), length, hint);

  Value numbers = graph.convert(graph.iota(shapeOf(words), 0), U32);
  Value used = compact(graph, numbers, isUsed, graph.sliceAxis(before, 1, 0, 1), usedCount);
  words = graph.take(words, used, 0);
  Value ranks = countBits(graph, graph.map(And, {words, graph.sub(laneBits, 1)}));
  ranks = graph.add(ranks, graph.take(graph.sliceAxis(before, 1, 1, 1), used, 0));
  Value positions = graph.add(graph.mul(graph.unsqueeze(used, 1), wordBits), lanes);
  Value isSet = graph.map(Ne, {graph.map(And, {words, laneBits}), 0});
  return graph.convert(compact(graph, positions, isSet, ranks, count), I64);
}

Value findNonZero(GraphBuilder &graph, Value input) {
  Value mask = graph.convert(input, Bool), positions;
  // Older exporters spell a range as the positions of ones.
  if (std::optional<HostTensor> splat = getSplat(input); splat && !isComplex(elementTypeOf(input)))
    positions = graph.iota(splat->getDouble(0) != 0 ? elementCountOf(input) : 0, 0);
  else
    positions = findTrue(graph, mask, "found");
  if (rankOf(input) == 0)
    return graph.splat(I64, {graph.extent(positions, 0), 0}, 0);
  SmallVector<Value> coordinates(rankOf(input));
  for (int64_t axis = rankOf(input) - 1; axis > 0; --axis) {
    Value extent = graph.dim(shapeOf(input)[axis]), outer = graph.div(positions, extent);
    coordinates[axis] = graph.sub(positions, graph.mul(outer, extent));
    positions = outer;
  }
  coordinates[0] = positions;
  return stack(graph, coordinates, 1);
}

Distinct findRuns(GraphBuilder &graph, Value input, int64_t axis) {
  Value rows = toRows(graph, input, axis);
  Distinct result = describeRuns(graph, rows);
  result.values = graph.take(input, result.firstPositions, axis);
  return result;
}

Distinct findDistinct(GraphBuilder &graph, Value input, int64_t axis, bool sorted, bool joinsNans) {
  if (isComplex(elementTypeOf(input)))
    graph.fail("complex numbers have no order, so their distinct values cannot be found");
  Value rows = toRows(graph, input, axis);
  if (graph.hasFailed())
    return {input, input, input, input};
  Value keys = isFloat(elementTypeOf(rows)) ? toOrderedBits(graph, rows) : rows;
  Value order = orderRows(graph, keys);
  Distinct result = describeRuns(graph, graph.take(joinsNans ? keys : rows, order, 0));
  result.firstPositions = graph.take(order, result.firstPositions, 0);
  result.inverse = undoOrder(graph, result.inverse, order);
  Expr count = graph.extent(result.counts, 0);
  if (!sorted) {
    Value arrival = orderAscending(graph, result.firstPositions);
    result.firstPositions = graph.take(result.firstPositions, arrival, 0);
    result.counts = graph.take(result.counts, arrival, 0);
    result.inverse = graph.take(undoOrder(graph, graph.iota(count, 0), arrival), result.inverse, 0);
  }
  result.values = graph.take(input, result.firstPositions, axis);
  return result;
}

} // namespace tenon
