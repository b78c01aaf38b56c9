// Operators that sort, search or count, and those whose results have sizes that depend on data.
#include "compiler/import/decompose/Algorithms.h"
#include "compiler/import/decompose/DataExtents.h"
#include "compiler/import/decompose/Selection.h"
#include "compiler/import/decompose/Statistics.h"
#include "compiler/import/torch/families/Shared.h"

namespace tenon::torch {
namespace {

//===--- Sorting ---===//

/// The sort is stable, and a NaN is above infinity.
Value order(GraphBuilder &graph, Value x, int64_t axis, const Expr &count, bool isDescending) {
  ElementType type = elementTypeOf(x);
  Value keys = isFloat(type) ? toOrderedBits(graph, x) : graph.convert(x, promote(type, U8));
  return findTop(graph, keys, axis, count, isDescending);
}

Results importSort(GraphBuilder &graph, Node &node) {
  node.ignore({"stable", "sorted"});
  Value x = atLeastVector(graph, node.self());
  int64_t axis = node.getAxis("dim", rankOf(x), node.getName() == "msort" ? 0 : -1);
  bool isTop = node.has("k");
  Value positions = order(graph, x, axis, node.getExpr("k", graph.extent(x, axis)),
                          node.getFlag(isTop ? "largest" : "descending", isTop));
  Value values = restoreRank(graph, node, takeAlong(graph, x, positions, axis));
  positions = restoreRank(graph, node, positions);
  return node.getName() == "argsort" ? Results(positions) : Results{values, positions};
}

/// `self` in ascending order along `dim`, or all of it if there is none and `mayBeWhole`.
struct Sorted {
  Sorted(GraphBuilder &graph, Node &node, bool mayBeWhole)
      : graph(graph), node(node), isWhole(mayBeWhole && !node.has("dim")),
        input(isWhole ? flatten(graph, node.self()) : atLeastVector(graph, node.self())),
        axis(node.getAxis("dim", rankOf(input), -1)), length(graph.extent(input, axis)),
        positions(order(graph, input, axis, length, /*isDescending=*/false)) {}

  Array countNumbers() const { return reduce(Add, (~isNan({graph, input})).as(I64), axis); }
  /// Where the elements of these ranks are in the input.
  Value find(Array ranks) const {
    Shape shape(shapeOf(input));
    if (graph.hasFailed())
      return input;
    shape[axis] = rankOf(*ranks) == 0 ? 1 : graph.extent(*ranks, axis);
    return takeAlong(graph, positions, graph.broadcast(*ranks, shape), axis);
  }
  Array read(Array ranks) const { return {graph, takeAlong(graph, input, find(ranks), axis)}; }
  Results giveWithPosition(Array rank) const {
    bool keepsAxis = node.getFlag("keepdim") && rankOf(node.self()) > 0;
    auto finish = [&](Value x) { return keepsAxis ? x : graph.squeeze(x, axis); };
    return {finish(*read(rank)), finish(find(rank))};
  }

  GraphBuilder &graph;
  Node &node;
  bool isWhole;
  Value input;
  int64_t axis;
  Expr length;
  Value positions;
};

Results importKthValue(GraphBuilder &graph, Node &node) {
  Sorted sorted(graph, node, /*mayBeWhole=*/false);
  Expr k = node.getExpr("k");
  graph.require({k - 1, sorted.length - k}, "there is no element {0} of {1}", {k, sorted.length});
  return sorted.giveWithPosition({graph, graph.dim(k - 1)});
}

template <bool SkipsNan>
Results importMedian(GraphBuilder &graph, Node &node) {
  Sorted sorted(graph, node, /*mayBeWhole=*/true);
  if (sorted.isWhole && sorted.length == 0)
    return graph.scalar(node.getResultType(), NAN);
  Array count = sorted.countNumbers(), rank = (count - 1) / 2;
  if (!SkipsNan)
    rank = where(count < Array(graph, graph.dim(sorted.length)), count, rank);
  if (!sorted.isWhole)
    return sorted.giveWithPosition(rank);
  // Without a position to name, the ties share the gradient.
  Array x(graph, sorted.input), median = sorted.read(rank),
                                isTie = (x == median) | (isNan(x) & isNan(median));
  Array shared = reduce(Add, where(isTie, x, 0), 0) / reduce(Add, isTie.as(x.getType()), 0);
  return graph.squeeze(*withGradientOf(median, shared), 0);
}

/// The end of the first of the longest runs.
Results importMode(GraphBuilder &graph, Node &node) {
  Sorted sorted(graph, node, /*mayBeWhole=*/false);
  Array ranks(graph, graph.iota(shapeOf(sorted.input), sorted.axis));
  Array isStart = sorted.read(ranks) != sorted.read(of(Max, ranks - 1, 0));
  Array starts(graph, accumulate(graph, Max, *where(isStart, ranks, 0), sorted.axis, false));
  return sorted.giveWithPosition(
      {graph, findExtreme(graph, Max, *(ranks - starts), sorted.axis, /*last=*/false)});
}

template <bool SkipsNan>
Results importQuantile(GraphBuilder &graph, Node &node) {
  Sorted sorted(graph, node, /*mayBeWhole=*/true);
  Value shares = node.operand("q");
  ElementType type = node.getComputeType();
  Array count = sorted.countNumbers(), last(graph, graph.dim(sorted.length - 1));
  Array rank = Array(graph, alongAxis(graph, shares, sorted.axis, rankOf(sorted.input))) *
               of(Max, count - 1, 0).as(type);
  if (!SkipsNan)
    rank = where(count <= last, last.as(type), rank);
  auto read = [&](Function rounding) { return sorted.read(of(rounding, rank).as(I64)); };
  StringRef how =
      node.getChoice("interpolation", {"linear", "lower", "higher", "midpoint", "nearest"});
  Array value = read(how == "higher" ? Ceil : how == "nearest" ? Round : Floor);
  if (how == "linear" || how == "midpoint")
    value = value + (read(Ceil) - value) * (how == "linear" ? rank - of(Floor, rank) : 0.5);

  Value result = graph.moveAxis(*value, sorted.axis, 0);
  if (int64_t own = rankOf(node.self()); node.getFlag("keepdim") && own > 0)
    result = graph.unsqueeze(result, sorted.isWhole ? axisRange(1, own + 1)
                                                    : SmallVector<int64_t>{sorted.axis + 1});
  return rankOf(shares) == 0 ? graph.squeeze(result, 0) : result;
}

//===--- Searching and counting ---===//

Results importSearch(GraphBuilder &graph, Node &node) {
  node.ignore({"out_int32"});
  StringRef name = node.getName() == "bucketize" ? "boundaries" : "sorted_sequence";
  ElementType type = node.promote({name, "self"});
  Value sorted = node.tensorAs(name, type), targets = node.tensorAs("self", type);
  if (Value sorter = node.optionalTensor("sorter"))
    sorted = takeAlong(graph, sorted, sorter, rankOf(sorted) - 1);
  bool isRight = node.getFlag("right");
  isRight |= node.getChoice("side", {"left", "right"}) == "right";
  Value rows = rankOf(sorted) == 1 ? flatten(graph, targets) : targets;
  return graph.reshape(bisect(graph, sorted, rows, isRight ? Gt : Ge), shapeOf(targets));
}

/// A new size, unless the scalar is known.
Expr toExtent(Node &node, Array count) {
  GraphBuilder &graph = *count.graph;
  Value list = flatten(graph, *count.as(I64));
  if (std::optional<Shape> known = node.findExprs(list))
    return known->front();
  return graph.hasFailed() ? 0 : node.getDataExtents().getUnboundedExprs(list).front();
}

Results importRepeatInterleave(GraphBuilder &graph, Node &node) {
  node.ignore({"output_size"});
  Value x = node.has("self") ? node.self() : graph.iota(shapeOf(node.self()), 0);
  x = node.has("dim") ? atLeastVector(graph, x) : flatten(graph, x);
  int64_t axis = node.getAxis("dim", rankOf(x), 0);
  if (!node.isTensor("repeats"))
    return repeat(graph, x, axis, node.getExpr("repeats"));
  Value counts = graph.broadcast(node.tensorAs("repeats", I64), graph.extent(x, axis));
  Expr total = node.has("output_size") ? node.getExpr("output_size")
                                       : toExtent(node, reduce(Add, {graph, counts}, 0));
  graph.require(total, "it cannot give {0} elements", total);
  Value ends = accumulate(graph, Add, counts, 0, /*exclusive=*/false);
  return graph.take(x, bisect(graph, ends, graph.iota(total, 0), Gt), axis);
}

Value tally(GraphBuilder &graph, const Expr &count, Value bins, Value weights) {
  return graph.scatter(Add, graph.splat(elementTypeOf(weights), count, 0),
                       graph.broadcast(weights, shapeOf(bins)), bins, -1);
}

Results importBinCount(GraphBuilder &graph, Node &node) {
  Array bins(graph, node.tensorAs("self", I64)), least(graph, node.tensorAs("minlength", I64, 0));
  return tally(graph, toExtent(node, of(Max, reduce(Max, bins, 0) + 1, least)), *bins,
               node.tensorAs("weights", node.getResultType(), 1));
}

Results importHistogram(GraphBuilder &graph, Node &node) {
  Array x = detach({graph, flatten(graph, node.operand("self"))});
  Array low = getOperand(graph, node, "min", 0), high = getOperand(graph, node, "max", 0);
  if (node.getFloat("min", 0) == node.getFloat("max", 0)) {
    Array least = reduce(Min, x, 0), most = reduce(Max, x, 0);
    low = where(least == most, least - 1, least);
    high = where(least == most, most + 1, most);
  }
  int64_t count = node.getInt("bins", 100);
  if (count < 1)
    return graph.fail("it cannot have {0} bins", count);
  Array bins = ((x - low) * double(count) / (high - low)).as(I64);
  return tally(graph, count, *of(Min, of(Max, bins, 0), double(count - 1)),
               *((x >= low) & (x <= high)).as(x.getType()));
}

//===--- Selection ---===//

Results importNonZero(GraphBuilder &graph, Node &node) {
  Value found = node.getDataExtents().findNonZeroOnce(node.self());
  if (!node.has("size"))
    return found;
  Expr wanted = node.getExpr("size"), count = min(graph.extent(found, 0), wanted);
  graph.require(wanted, "it cannot give {0} rows", wanted);
  return padAxis(graph, graph.sliceAxis(found, 0, 0, count), 0, 0, wanted - count,
                 node.tensorAs("fill_value", I64, -1));
}

Results importNonZeroByAxis(GraphBuilder &graph, Node &node) {
  return findCoordinates(graph, node, atLeastVector(graph, node.self()));
}

Results importMaskedSelect(GraphBuilder &graph, Node &node) {
  Value x = node.self(), mask = node.tensor("mask");
  Shape shape = graph.broadcastShapes(shapeOf(x), shapeOf(mask));
  return graph.take(flatten(graph, graph.broadcast(x, shape)),
                    findTrue(graph, graph.broadcast(mask, shape), "found"), 0);
}

template <bool IsConsecutive>
Results importUnique(GraphBuilder &graph, Node &node) {
  node.ignore({"sorted", "return_inverse", "return_counts"});
  Value x = node.has("dim") ? atLeastVector(graph, node.self()) : flatten(graph, node.self());
  int64_t axis = node.getAxis("dim", rankOf(x), 0);
  Distinct found = IsConsecutive
                       ? findRuns(graph, x, axis)
                       : findDistinct(graph, x, axis, /*sorted=*/true, /*joinsNans=*/false);
  if (!node.has("dim"))
    found.inverse = graph.reshape(found.inverse, shapeOf(node.self()));
  return {found.values, node.isResultUsed(1) ? found.inverse : Value(),
          node.isResultUsed(2) ? found.counts : Value()};
}

Results importCombinations(GraphBuilder &graph, Node &node) {
  Value x = node.tensor("self", 1);
  int64_t count = node.getInt("r", 2);
  Function ascends = node.getFlag("with_replacement") ? Le : Lt;
  if (count < 1 || count > 16)
    return count == 0 ? graph.sliceAxis(x, 0, 0, 0) : graph.fail("r must be from 0 to 16");
  Shape shape(count, graph.extent(x, 0));
  Value isWanted = graph.splat(Bool, shape, 1);
  for (int64_t axis : llvm::seq(count - 1))
    isWanted = graph.map(And, {isWanted, graph.map(ascends, {graph.iota(shape, axis),
                                                             graph.iota(shape, axis + 1)})});
  return graph.take(x, findNonZero(graph, isWanted), 0);
}

// clang-format off
const Operator operators[] = {
    {"sort argsort msort topk",                     importSort, Aliasing::None,
     "Of equal elements, the earlier always comes first. Where PyTorch leaves the choice open, as in "
     "`topk`, `kthvalue` and `mode`, it may name another position."},
    {"kthvalue",                                    importKthValue},
    {"median",                                      importMedian<false>},
    {"nanmedian",                                   importMedian<true>},
    {"mode",                                        importMode},
    {"quantile",                                    importQuantile<false>},
    {"nanquantile",                                 importQuantile<true>},
    {"searchsorted bucketize",                      importSearch},
    {"repeat_interleave",                           importRepeatInterleave},
    {"bincount",                                    importBinCount},
    {"histc",                                       importHistogram},
    {"nonzero argwhere nonzero_static",             importNonZero},
    {"nonzero_numpy",                               importNonZeroByAxis},
    {"masked_select",                               importMaskedSelect},
    {"_unique _unique2 unique_dim",                 importUnique<false>},
    {"unique_consecutive unique_dim_consecutive",   importUnique<true>},
    {"combinations",                                importCombinations},
};
// clang-format on

} // namespace

const Family orderingFamily{"Sorting, searching and selecting", operators};

} // namespace tenon::torch
