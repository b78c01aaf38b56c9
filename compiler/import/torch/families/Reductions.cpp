// Operators that combine or accumulate the elements along some axes.
#include "compiler/import/decompose/Algorithms.h"
#include "compiler/import/decompose/Factorizations.h"
#include "compiler/import/decompose/Indexing.h"
#include "compiler/import/decompose/Statistics.h"
#include "compiler/import/torch/families/Shared.h"

namespace tenon::torch {

Array vectorNorm(Array x, double p, Axes axes) {
  if (p == 2 && !isComplex(x.getType()))
    return of(Sqrt, reduce(Add, x * x, axes));
  x = of(Abs, x);
  if (p == 0)
    return reduce(Add, (x != 0).as(x.getType()), axes);
  if (std::isinf(p))
    return p > 0 ? withGradientOf(of(Max, reduce(Max, x, axes), 0), reduce(Max, x, axes))
                 : reduce(Min, x, axes);
  if (p == 1)
    return reduce(Add, x, axes);
  // A zero has no gradient, though a power below 1 is infinitely steep there.
  return of(Pow, reduce(Add, of(Pow, p < 1 ? where(x == 0, 0, x) : x, p), axes), 1 / p);
}

namespace {

/// The arguments `dim` and `keepdim`. No axes mean all, unless `isEmptyNone`.
struct Reduction {
  Reduction(GraphBuilder &graph, Node &node, bool isEmptyNone = false)
      : graph(graph), keepsAxes(node.getFlag("keepdim")) {
    int64_t rank = rankOf(node.self());
    bool isPrimitive = node.getName().starts_with("prims.");
    StringRef name = isPrimitive ? "dims" : "dim";
    axes = graph.normalizeAxes(node.getInts(name), std::max<int64_t>(rank, 1));
    if (rank == 0 || (axes.empty() && !((isEmptyNone || isPrimitive) && node.has(name))))
      axes = axisRange(0, rank);
  }

  Value finish(Array result) const { return keepsAxes ? *result : graph.squeeze(*result, axes); }

  GraphBuilder &graph;
  bool keepsAxes;
  SmallVector<int64_t> axes;
};

Array average(Array x, Axes axes) { return {*x.graph, mean(*x.graph, *x, axes)}; }

Array countAs(ElementType type, Array x, Axes axes) {
  Expr count = 1;
  for (int64_t axis : axes)
    count *= x.graph->extent(*x, axis);
  return Array(*x.graph, x.graph->dim(count)).as(type);
}

//===--- Reductions ---===//

template <Function function>
Array plain(Array x, Axes axes) {
  return reduce(function, x, axes);
}

Array sumOfNumbers(Array x, Axes axes) { return reduce(Add, where(isNan(x), 0, x), axes); }

Array meanOfNumbers(Array x, Axes axes) {
  return sumOfNumbers(x, axes) / reduce(Add, (~isNan(x)).as(x.getType()), axes);
}

Array logOfSumOfExp(Array x, Axes axes) { return {*x.graph, logSumExp(*x.graph, *x, axes)}; }

/// The elements take the result's type first.
template <Array (*reducer)(Array, Axes)>
Results importReduce(GraphBuilder &graph, Node &node) {
  node.ignore({"output_dtype"});
  Reduction reduction(graph, node);
  Array x(graph, node.self());
  if (reducer == sumOfNumbers)
    x = where(isNan(x), 0, x);
  x = x.as(node.getResultType()).as(node.getComputeType());
  return reduction.finish(reducer(x, reduction.axes));
}

template <Function function>
Results importTruth(GraphBuilder &graph, Node &node) {
  Reduction reduction(graph, node, /*isEmptyNone=*/function != Add);
  Array truths(graph, node.tensorAs("self", Bool));
  return reduction.finish(
      reduce(function, function == Add ? truths.as(I64) : truths, reduction.axes));
}

Results importBothExtremes(GraphBuilder &graph, Node &node) {
  Reduction reduction(graph, node);
  Array x(graph, node.self());
  return {reduction.finish(reduce(Min, x, reduction.axes)),
          reduction.finish(reduce(Max, x, reduction.axes))};
}

/// Along an axis, the whole gradient goes to the position that is returned. Without gradients only
/// the plain reduction remains.
template <Function extreme>
Results importExtreme(GraphBuilder &graph, Node &node) {
  if (node.has("other"))
    return graph.map(extreme, {node.operand("self"), node.operand("other")});
  Reduction reduction(graph, node);
  Array x(graph, node.self()), best = reduce(extreme, x, reduction.axes);
  if (!node.has("dim") || reduction.axes.empty())
    return {reduction.finish(best), graph.dim(0)};
  int64_t axis = reduction.axes[0];
  Array position(graph, findExtreme(graph, extreme, *x, axis, /*last=*/false));
  Array isChosen = Array(graph, graph.iota(shapeOf(*x), axis)) == position;
  return {reduction.finish(withGradientOf(best, reduce(Add, where(isChosen, x, 0), axis))),
          reduction.finish(position)};
}

template <Function extreme>
Results importArgExtreme(GraphBuilder &graph, Node &node) {
  Reduction reduction(graph, node);
  Value x = node.self();
  if (reduction.axes.size() == 1)
    return reduction.finish({graph, findExtreme(graph, extreme, x, reduction.axes[0], false)});
  Value position = findExtreme(graph, extreme, flatten(graph, x), 0, /*last=*/false);
  return reduction.finish({graph, graph.reshape(position, Shape(rankOf(x), 1))});
}

template <bool IsRoot>
Results importVariance(GraphBuilder &graph, Node &node) {
  node.ignore({"output_dtype"});
  Reduction reduction(graph, node);
  Array x(graph, widen(graph, node.self())), center = average(x, reduction.axes);
  Array deviation = isComplex(x.getType()) ? of(Abs, x - center) : x - center;
  Array squares = deviation * deviation;
  double correction = node.getFloat("correction", node.getFlag("unbiased", true));
  Array spread = correction == 0
                     ? average(squares, reduction.axes)
                     : reduce(Add, squares, reduction.axes) /
                           of(Max, countAs(squares.getType(), x, reduction.axes) - correction, 0);
  return {reduction.finish(IsRoot ? of(Sqrt, spread) : spread), reduction.finish(center)};
}

Results importSumToSize(GraphBuilder &graph, Node &node) {
  Shape shape = node.getShape("size");
  int64_t rank = rankOf(node.self()), excess = rank - std::ssize(shape);
  SmallVector<int64_t> axes = axisRange(0, rank);
  llvm::erase_if(axes, [&](int64_t axis) { return axis >= excess && shape[axis - excess] != 1; });
  return graph.reshape(graph.reduce(Add, node.operand("self"), axes), shape);
}

Results importTrace(GraphBuilder &graph, Node &node) {
  Array x = getOperand(graph, node);
  Array diagonals(graph, numberDiagonals(graph, graph.extent(*x, 0), graph.extent(*x, 1)));
  return reduceAll(graph, Add, *where(diagonals == 0, x, 0));
}

//===--- Norms ---===//

/// Complex numbers stay so.
Array getNormOperand(GraphBuilder &graph, Node &node) {
  return Array(graph, node.self()).as(promote(elementTypeOf(node.self()), node.getComputeType()));
}

Results importVectorNorm(GraphBuilder &graph, Node &node) {
  Reduction reduction(graph, node);
  double p = node.getFloat(node.has("ord") ? "ord" : "p", 2);
  return reduction.finish(vectorNorm(getNormOperand(graph, node), p, reduction.axes));
}

/// The order is the argument `name`. The two axes remain.
Array matrixNorm(Node &node, StringRef name, Array x, Axes axes, StringRef fallback = "fro") {
  GraphBuilder &graph = *x.graph;
  bool isNamed = node.isString(name) || !node.has(name);
  int64_t rows = graph.normalizeAxis(axes[0], rankOf(*x)),
          columns = graph.normalizeAxis(axes[1], rankOf(*x));
  if (isNamed && node.getString(name, fallback) == "fro")
    return vectorNorm(x, 2, {rows, columns});
  double p = isNamed ? 2 : node.getFloat(name);
  if (std::abs(p) != 2)
    return vectorNorm(vectorNorm(x, 1, std::isinf(p) ? columns : rows), p * INFINITY,
                      std::isinf(p) ? rows : columns);
  Value matrices = graph.moveAxis(graph.moveAxis(*x, rows, -1), columns - (columns > rows), -1);
  Array norm = vectorNorm(findSingular({graph, matrices}).values, isNamed ? 1 : p * INFINITY, -1);
  return {graph, graph.unsqueeze(graph.squeeze(*norm, -1), {rows, columns})};
}

Results importMatrixNorm(GraphBuilder &graph, Node &node) {
  Reduction reduction(graph, node);
  if (node.getName() == "linalg_norm" && (reduction.axes.size() != 2 || !node.has("ord")))
    return importVectorNorm(graph, node);
  reduction.axes = node.has("dim") ? node.getInts("dim", 2) : axisRange(-2, 0);
  return reduction.finish(matrixNorm(node, "ord", getNormOperand(graph, node), reduction.axes,
                                     node.getName() == "nuclear_norm" ? "nuc" : "fro"));
}

Results importCondition(GraphBuilder &graph, Node &node) {
  Array a = getNormOperand(graph, node);
  if (double p = node.isString("p") ? 0 : node.getFloat("p", 2); std::abs(p) == 2) {
    Array values = findSingular(a).values;
    return graph.squeeze(
        *(vectorNorm(values, p * INFINITY, -1) / vectorNorm(values, -p * INFINITY, -1)), -1);
  }
  Array inverse = eliminate(a, identityLike(a)).solution;
  Array product = matrixNorm(node, "p", a, {-2, -1}) * matrixNorm(node, "p", inverse, {-2, -1});
  return graph.squeeze(*where(isNan(product), INFINITY, product), {-2, -1});
}

Results importRenorm(GraphBuilder &graph, Node &node) {
  Array x = getOperand(graph, node);
  SmallVector<int64_t> axes = axisRange(0, rankOf(*x));
  llvm::erase(axes, node.getAxis("dim", rankOf(*x)));
  Array norm = vectorNorm(x, node.getFloat("p"), axes);
  double limit = node.getFloat("maxnorm");
  return *(x * where(norm > limit, limit / (norm + 1e-7), 1));
}

//===--- Scans ---===//

template <Function function>
Results importCumulative(GraphBuilder &graph, Node &node) {
  Value x = atLeastVector(graph, node.tensorAs("self", node.getResultType()));
  int64_t axis = node.getAxis("dim", rankOf(x));
  return restoreRank(graph, node,
                     function == Log ? logCumSumExp(graph, x, axis)
                                     : accumulate(graph, function, x, axis, /*exclusive=*/false));
}

/// The position is the last at which the running extreme was met.
template <Function extreme>
Results importRunningExtreme(GraphBuilder &graph, Node &node) {
  Array x(graph, atLeastVector(graph, node.self()));
  int64_t axis = node.getAxis("dim", rankOf(*x));
  auto run = [&](Function function, Array input) {
    return Array(graph, accumulate(graph, function, *input, axis, /*exclusive=*/false));
  };
  Array isRecord = (x == run(extreme, detach(x))) | isNan(x);
  Value positions = *run(Max, where(isRecord, {graph, graph.iota(shapeOf(*x), axis)}, 0));
  return {restoreRank(graph, node, takeAlong(graph, *x, positions, axis)),
          restoreRank(graph, node, positions)};
}

/// Of each element along an axis but the first, and the one before it.
Array combineNeighbours(Function function, Array x, int64_t axis) {
  GraphBuilder &graph = *x.graph;
  Expr length = graph.extent(*x, axis), count = graph.shorten(max(length - 1, 0));
  Value later = graph.sliceAxis(*x, axis, length - count, count);
  return {graph, graph.map(function, {later, graph.sliceAxis(*x, axis, 0, count)})};
}

Results importDifferences(GraphBuilder &graph, Node &node) {
  int64_t axis = node.getAxis("dim", rankOf(node.self()), -1), order = node.getInt("n", 1);
  SmallVector<Value> parts{node.optionalOperand("prepend"), node.operand("self"),
                           node.optionalOperand("append")};
  llvm::erase(parts, Value());
  if (order > 1024)
    return graph.fail("differences of an order above 1024 are not supported");
  Array x(graph, order == 0 ? node.self() : graph.concat(parts, axis));
  for (; order > 0; --order)
    x = combineNeighbours(x.getType() == Bool ? Xor : Sub, x, axis);
  return *x;
}

template <bool IsRunning>
Results importTrapezoid(GraphBuilder &graph, Node &node) {
  Array y = getOperand(graph, node);
  int64_t rank = rankOf(*y), axis = node.getAxis("dim", rank, -1);
  Array areas = scaleBy(node, "dx", combineNeighbours(Add, y, axis) * 0.5);
  if (Value x = node.operand("x")) {
    x = rankOf(x) == 1 ? alongAxis(graph, x, axis, rank) : x;
    areas = areas * combineNeighbours(Sub, {graph, x}, axis - rank);
  }
  return IsRunning ? accumulate(graph, Add, *areas, axis, /*exclusive=*/false)
                   : graph.squeeze(*reduce(Add, areas, axis), axis);
}

/// The slope at each point of the parabola through it and its neighbours.
Results importSlopes(GraphBuilder &graph, Node &node) {
  Array y = getOperand(graph, node);
  int64_t rank = rankOf(*y), edgeOrder = node.getInt("edge_order", 1);
  SmallVector<int64_t> axes = node.has("dim") ? node.getInts("dim") : axisRange(0, rank);
  SmallVector<Value> spacings = node.tensors("spacing");
  if (spacings.size() < 2)
    spacings.resize(axes.size(), spacings.empty() ? graph.dim(1) : spacings[0]);
  Results results;
  for (auto [given, spacing] : llvm::zip(axes, spacings)) {
    int64_t axis = graph.normalizeAxis(given, rank) - rank;
    Expr count = graph.extent(*y, axis) - 1;
    graph.require(count - std::clamp<int64_t>(edgeOrder, 1, 2), "an axis has too few elements");
    if (graph.hasFailed())
      return {};
    Array steps = Array(graph, spacing).as(y.getType());
    steps = rankOf(spacing) == 0 ? Array(graph, graph.broadcast(*steps, count))
                                 : combineNeighbours(Sub, steps, 0);
    steps = {graph, alongAxis(graph, *steps, axis + rank, rank)};
    auto part = [&](Array x, const Expr &start, const Expr &length = 1) {
      return Array(graph, graph.sliceAxis(*x, axis, start, length));
    };
    Array slopes = combineNeighbours(Sub, y, axis) / steps;
    Array bends = combineNeighbours(Sub, slopes, axis) / combineNeighbours(Add, steps, axis);
    Array inner = part(slopes, 0, count - 1) + part(steps, 0, count - 1) * bends;
    Array first = part(slopes, 0), last = part(slopes, count - 1);
    if (edgeOrder == 2) {
      first = first - part(steps, 0) * part(bends, 0);
      last = last + part(steps, count - 1) * part(bends, count - 2);
    }
    results.push_back(graph.concat({*first, *inner, *last}, axis));
  }
  return results;
}

// clang-format off
const Operator operators[] = {
    {"sum prims.sum",                               importReduce<plain<Add>>},
    {"prod prims.prod",                             importReduce<plain<Mul>>},
    {"amax",                                        importReduce<plain<Max>>},
    {"amin",                                        importReduce<plain<Min>>},
    {"mean",                                        importReduce<average>},
    {"nansum",                                      importReduce<sumOfNumbers>},
    {"nanmean",                                     importReduce<meanOfNumbers>},
    {"logsumexp special_logsumexp",                 importReduce<logOfSumOfExp>},
    {"any _is_any_true",                            importTruth<Max>},
    {"all _is_all_true",                            importTruth<Min>},
    {"count_nonzero",                               importTruth<Add>},
    {"aminmax _aminmax",                            importBothExtremes},
    {"max",                                         importExtreme<Max>},
    {"min",                                         importExtreme<Min>},
    {"argmax",                                      importArgExtreme<Max>},
    {"argmin",                                      importArgExtreme<Min>},
    {"var var_mean prims.var",                      importVariance<false>},
    {"std std_mean",                                importVariance<true>},
    {"sum_to_size",                                 importSumToSize},
    {"trace",                                       importTrace},
    {"norm linalg_vector_norm frobenius_norm",      importVectorNorm},
    {"linalg_matrix_norm linalg_norm nuclear_norm", importMatrixNorm},
    {"linalg_cond",                                 importCondition},
    {"renorm",                                      importRenorm},
    {"cumsum",                                      importCumulative<Add>},
    {"cumprod",                                     importCumulative<Mul>},
    {"logcumsumexp _logcumsumexp",                  importCumulative<Log>},
    {"cummax",                                      importRunningExtreme<Max>},
    {"cummin",                                      importRunningExtreme<Min>},
    {"diff",                                        importDifferences},
    {"gradient",                                    importSlopes},
    {"trapezoid trapz",                             importTrapezoid<false>},
    {"cumulative_trapezoid",                        importTrapezoid<true>},
};
// clang-format on

} // namespace

const Family reductionFamily{"Reductions and scans", operators};

} // namespace tenon::torch
