// Eliminations are differentiated as they stand. Jacobi's rotations are not: their results take
// their gradients from perturbation theory.
#include "compiler/import/decompose/Factorizations.h"

#include "compiler/import/decompose/Algorithms.h"
#include "compiler/import/decompose/Indexing.h"
#include "compiler/import/decompose/Movement.h"
#include "compiler/import/decompose/Statistics.h"

namespace tenon::algebra {
namespace {

using enum Function;
using Step = llvm::function_ref<SmallVector<Array>(const Expr &step, ArrayRef<Array> carried)>;

/// `iterate`, which always gives `resultCount` results.
SmallVector<Array> repeatStep(const Expr &count, ArrayRef<Array> initial, size_t resultCount,
                              Step step) {
  GraphBuilder &graph = *initial[0].graph;
  auto unwrap = [](ArrayRef<Array> arrays) {
    return llvm::map_to_vector(arrays, [](Array array) { return *array; });
  };
  auto wrap = [&](ValueRange values) {
    return llvm::map_to_vector(values, [&](Value value) { return Array(graph, value); });
  };
  SmallVector<Array> results;
  if (!graph.hasFailed())
    results = wrap(iterate(graph, count, unwrap(initial), [&](const Expr &at, ValueRange carried) {
      return unwrap(step(at, wrap(carried)));
    }));
  results.resize(resultCount, initial[0]);
  return results;
}

Expr getExtent(Array a, int64_t axis) { return a.graph->extent(*a, axis); }
Array getPart(Array a, int64_t axis, const Expr &start, const Expr &count = 1) {
  return {*a.graph, a.graph->sliceAxis(*a, axis, start, count)};
}
Array getRow(Array a, const Expr &at) { return getPart(a, -2, at); }
Array getColumn(Array a, const Expr &at) { return getPart(a, -1, at); }
/// The row of each element, less `origin`.
Array numberRows(Array a, const Expr &origin = 0) {
  GraphBuilder &graph = *a.graph;
  return {graph, graph.sub(positionsAlong(graph, getExtent(a, -2), 0, 2), graph.dim(origin))};
}
/// A loop's items, which have extent 1 on `axis`, side by side along that.
Array joinItems(Array items, int64_t axis) {
  GraphBuilder &graph = *items.graph;
  return {graph, graph.moveAxis(graph.squeeze(*items, axis), 0, axis)};
}
Array asRow(Array vector) { return {*vector.graph, vector.graph->unsqueeze(*vector, -2)}; }
Array getDiagonal(Array a) { return {*a.graph, takeDiagonal(*a.graph, *a)}; }

/// `a`, repeated so that its batch axes take in those of `other`.
Array shareBatch(Array a, Array other) {
  GraphBuilder &graph = *a.graph;
  if (rankOf(*a) < 2 || rankOf(*other) < 2)
    return {graph, graph.fail("it needs matrices")};
  Shape shape = graph.broadcastShapes(shapeOf(*a).drop_back(2), shapeOf(*other).drop_back(2));
  llvm::append_range(shape, shapeOf(*a).take_back(2));
  return {graph, graph.broadcast(*a, shape)};
}

/// `order` is a vector for each matrix.
Array takeColumns(Array a, Array order) {
  GraphBuilder &graph = *a.graph;
  return {graph, takeAlong(graph, *a, graph.broadcast(*asRow(order), shapeOf(*a)), rankOf(*a) - 1)};
}

void requireReal(Array a) {
  if (!isFloat(a.getType()))
    a.graph->fail("it is supported for real matrices only");
}

/// One-sided Jacobi: the rotation that makes the columns of `a` orthogonal. A step turns disjoint
/// pairs: i meets step - i, around a circle, so that n steps make a sweep through all the pairs.
Array orthogonalize(Array a) {
  GraphBuilder &graph = *a.graph;
  Expr size = getExtent(a, -1), rows = getExtent(a, -2), sweeps = 6;
  // Convergence is quadratic, after a number of sweeps that grows with the logarithm of the size.
  for (int64_t reach = 2; reach < 1 << 16; reach *= 2)
    sweeps += 2 * min(floorDiv(size, reach + 1), 1);
  Array start = shareBatch(identityLike(transposed(a)), a);
  if (size == 0)
    return start;
  Array largest = reduce(Max, of(Abs, a), {-2, -1}), own(graph, graph.iota(size, 0));
  a = detach(a / where(largest > 0, largest, 1));
  Array both(graph, graph.concat({*a, *start}, -2));
  both = repeatStep(sweeps * size, both, 1, [&](const Expr &step, ArrayRef<Array> carried) {
    Array partner = of(Mod, Array(graph, graph.dim(step)) - own, Array(graph, graph.dim(size)));
    Array other(graph, graph.take(*carried[0], *partner, -1));
    Array x = getPart(carried[0], -2, 0, rows), y = getPart(other, -2, 0, rows);
    Array squares = reduce(Add, x * x, -2), overlap = 2 * reduce(Add, x * y, -2);
    Array gap = squares - Array(graph, graph.take(*squares, *partner, -1));
    Array length = of(Hypot, gap, overlap), isAhead = (gap > 0) | ((gap == 0) & (own < partner));
    Array slope = where((overlap == 0) | (own == partner), 0,
                        overlap / where(isAhead, gap + length, gap - length));
    return SmallVector<Array>{(carried[0] + slope * other) / of(Hypot, slope, 1)};
  })[0];
  // Rounding has changed the lengths a little; one step of Newton's puts that right.
  Array turn = getPart(both, -2, rows, size);
  return turn * 1.5 - multiply(turn, multiply(transposed(turn), turn)) * 0.5;
}

Array orderBy(Array keys, bool isDescending) {
  GraphBuilder &graph = *keys.graph;
  return {graph, findTop(graph, *keys, -1, getExtent(keys, -1), isDescending)};
}

/// How the eigenvectors turn with `change`, which is in their basis. Equal values do not mix.
Array findTurn(Array change, Array values) {
  Array gaps = asRow(values) - transposed(asRow(values));
  return where(gaps == 0, 0, change / where(gaps == 0, 1, gaps));
}

} // namespace

Array transposed(Array a) { return {*a.graph, a.graph->moveAxis(*a, -1, -2)}; }

Array identityLike(Array a) {
  Expr size = getExtent(a, -2);
  return (Array(*a.graph, numberDiagonals(*a.graph, size, size)) == 0).as(a.getType());
}

Expr getOrder(Array a) {
  return a.graph->unify(getExtent(a, -2), getExtent(a, -1), "a matrix of {0} by {1} is not square");
}

Pivoted factorWithPivots(Array a, const Expr &count) {
  GraphBuilder &graph = *a.graph;
  if (count == 0)
    return {a, getDiagonal(a).as(ElementType::I64)};
  SmallVector<Array> last = repeatStep(count, a, 2, [&](const Expr &step, ArrayRef<Array> carried) {
    Array m = carried[0], rows = numberRows(m, step),
          columns = transposed(numberRows(transposed(m), step));
    Array sizes = where(rows >= 0, of(Abs, getColumn(m, step)), -1);
    Array best(graph, findExtreme(graph, Max, *sizes, -2, /*last=*/false));
    Array isBest = numberRows(m) == best, top = reduce(Add, where(isBest, m, 0), -2);
    m = where(rows == 0, top, where(isBest, getRow(m, step), m));
    Array pivot = getColumn(top, step), factors = getColumn(m, step) / where(pivot == 0, 1, pivot);
    Array next = where(columns == 0, factors, m - factors * top);
    return SmallVector<Array>{where((rows > 0) & (columns >= 0), next, m), best};
  });
  return {last[0], {graph, graph.squeeze(*joinItems(last[1], -1), -2)}};
}

Array toPermutation(Array exchanges, const Expr &size) {
  GraphBuilder &graph = *exchanges.graph;
  Array identity(graph, graph.map(Eq, {numberDiagonals(graph, size, size), 0}));
  Array start = shareBatch(identity, asRow(exchanges));
  if (getExtent(exchanges, -1) == 0)
    return start;
  return transposed(repeatStep(
      getExtent(exchanges, -1), start, 1, [&](const Expr &step, ArrayRef<Array> carried) {
        Array m = carried[0], isOther = numberRows(m) == getColumn(asRow(exchanges), step);
        return SmallVector<Array>{where(numberRows(m, step) == 0, reduce(Max, isOther & m, -2),
                                        where(isOther, getRow(m, step), m))};
      })[0]);
}

Elimination eliminate(Array a, Array b) {
  GraphBuilder &graph = *a.graph;
  Expr size = getOrder(a);
  a = shareBatch(a, b);
  auto [both, exchanges] =
      factorWithPivots({graph, graph.concat({*a, *shareBatch(b, a)}, -1)}, size);
  Array upper = getPart(both, -1, 0, size), pivots = getDiagonal(upper);
  return {substitute(upper, getPart(both, -1, size, getExtent(b, -1)), /*isUpper=*/true),
          where(exchanges == Array(graph, graph.iota(size, 0)), pivots, -pivots)};
}

Array substitute(Array a, Array b, bool isUpper) {
  GraphBuilder &graph = *a.graph;
  Expr size =
      graph.unify(getOrder(a), getExtent(b, -2), "it has {0} equations but {1} right sides");
  if (size == 0)
    return shareBatch(b, a);
  return repeatStep(size, shareBatch(b, a), 1, [&](const Expr &step, ArrayRef<Array> carried) {
    Expr at = isUpper ? size - 1 - step : step;
    Array x = carried[0], rows = numberRows(x, at), column = getColumn(a, at);
    Array solved = getRow(x, at) / getRow(column, at), isOpen = isUpper ? rows < 0 : rows > 0;
    return SmallVector<Array>{
        where(rows == 0, solved, where(isOpen, x - where(isOpen, column, 0) * solved, x))};
  })[0];
}

Array cholesky(Array a) {
  if (getOrder(a) == 0)
    return a;
  Array columns = repeatStep(getOrder(a), a, 2, [&](const Expr &step, ArrayRef<Array> carried) {
    Array column = where(numberRows(a, step) >= 0, getColumn(carried[0], step), 0);
    column = column / of(Sqrt, getRow(column, step).as(getRealType(a.getType())));
    return SmallVector<Array>{carried[0] - column * adjoint(column), column};
  })[1];
  columns = joinItems(columns, -1);
  return {*a.graph, keepTriangle(*a.graph, *columns, a.graph->dim(0), /*isUpper=*/false)};
}

// Householder's reflections, which are then applied to the identity from the last to the first.
std::pair<Array, Array> factorOrthogonally(Array a, bool isComplete) {
  GraphBuilder &graph = *a.graph;
  requireReal(a);
  Expr height = getExtent(a, -2), count = min(height, getExtent(a, -1));
  Expr width = isComplete ? height : count;
  Array start =
      shareBatch((Array(graph, numberDiagonals(graph, height, width)) == 0).as(a.getType()), a);
  if (count == 0)
    return {start, getPart(a, -2, 0, width)};
  auto reflect = [](Array m, Array normal) { return m - normal * reduce(Add, normal * m, -2); };
  SmallVector<Array> last = repeatStep(count, a, 2, [&](const Expr &step, ArrayRef<Array> carried) {
    Array rows = numberRows(a, step), column = getColumn(carried[0], step),
          top = getRow(column, step);
    Array below = where(rows > 0, column, 0), squares = reduce(Add, below * below, -2);
    // With nothing to clear there is no reflection; the normal then only carries the gradient.
    Array isClear = squares == 0, length = of(Sqrt, where(isClear, 1, squares + top * top));
    Array head = top + where(top < 0, -length, length);
    Array normal = where(rows == 0, head, below) * of(Sqrt, 2 / (head * head + squares));
    normal = where(isClear, 0, normal);
    return SmallVector<Array>{reflect(carried[0], normal), normal};
  });
  Array q = repeatStep(count, start, 1, [&](const Expr &step, ArrayRef<Array> carried) {
    return SmallVector<Array>{
        reflect(carried[0], {graph, pick(graph, *last[1], 0, count - 1 - step)})};
  })[0];
  Array r(graph, keepTriangle(graph, *getPart(last[0], -2, 0, width), graph.dim(0), true));
  if (graph.hasFailed())
    return {a, a};

  // Reflections jump where a column is clear already, though Q and R are smooth there. With
  // X = dA / R for the first square of R, Q turns by the lower half of Q^T X.
  Array thin = detach(getPart(q, -1, 0, count)),
        square = detach(getPart(getPart(r, -2, 0, count), -1, 0, count));
  Array x = transposed(
      substitute(transposed(square), transposed(getPart(a - detach(a), -1, 0, count)), false));
  Array inside = multiply(transposed(thin), x);
  Array lower(graph, keepTriangle(graph, *inside, graph.dim(-1), /*isUpper=*/false));
  Array change = x + multiply(thin, lower - transposed(lower) - inside);
  q = withGradientOf(q, {graph, padAxis(graph, *change, rankOf(*q) - 1, 0, width - count)});
  return {q, withGradientOf(
                 r, {graph, keepTriangle(graph, *multiply(transposed(q), a), graph.dim(0), true)})};
}

Array applyReflections(Array packed, Array scales, Array c, bool isAdjoint) {
  GraphBuilder &graph = *c.graph;
  Expr count = getExtent(scales, -1);
  graph.unify(getExtent(packed, -2), getExtent(c, -2),
              "it reflects vectors of {0} but is given {1}");
  graph.require(min(getExtent(packed, -2), getExtent(packed, -1)) - count,
                "it has more factors than normals");
  if (count == 0)
    return c;
  return repeatStep(
      count, shareBatch(c, packed), 1, [&](const Expr &step, ArrayRef<Array> carried) {
        Expr at = isAdjoint ? step : count - 1 - step;
        Array rows = numberRows(packed, at), scale = getColumn(asRow(scales), at);
        Array normal = where(rows > 0, getColumn(packed, at), (rows == 0).as(c.getType()));
        Array overlap = reduce(Add, conjugate(normal) * carried[0], -2);
        return SmallVector<Array>{carried[0] -
                                  normal * (overlap * (isAdjoint ? conjugate(scale) : scale))};
      })[0];
}

// A shift makes the matrix positive definite, so that its singular vectors are its eigenvectors.
std::pair<Array, Array> diagonalize(Array a) {
  GraphBuilder &graph = *a.graph;
  requireReal(a);
  getOrder(a);
  Array shift = reduce(Max, reduce(Add, of(Abs, a), -1), -2) * 1.125;
  Array vectors = orthogonalize(a + identityLike(a) * of(Max, shift, 0));
  auto measure = [&](Array basis) {
    return Array(graph, graph.squeeze(*reduce(Add, basis * multiply(a, basis), -2), -2));
  };
  vectors = takeColumns(vectors, orderBy(measure(vectors), /*isDescending=*/false));
  Array change = multiply(transposed(vectors), multiply(a, vectors));
  vectors = withGradientOf(vectors, multiply(vectors, findTurn(change, detach(measure(vectors)))));
  return {measure(vectors), vectors};
}

// The left vectors come from a QR factorization, which also makes up those of zero values.
Singular findSingular(Array a, bool isComplete) {
  GraphBuilder &graph = *a.graph;
  requireReal(a);
  Expr height = getExtent(a, -2), width = getExtent(a, -1);
  if (provablyLess(height, width) && !graph.hasFailed()) {
    Singular other = findSingular(transposed(a), isComplete);
    return {other.right, other.values, other.left};
  }
  graph.require(height - width, "a dynamic matrix of {0} by {1} must not be wider than it is high",
                {height, width});
  Array right = orthogonalize(a), turned = multiply(detach(a), right);
  Array squares(graph, graph.squeeze(*reduce(Add, turned * turned, -2), -2));
  Array order = orderBy(squares, /*isDescending=*/true);
  right = takeColumns(right, order);
  auto [q, r] = factorOrthogonally(takeColumns(turned, order), isComplete);
  Array signedValues = detach(getDiagonal(r)), values = of(Abs, signedValues);
  right = where(asRow(signedValues) < 0, -right, right);
  q = detach(q);
  right = detach(right);

  Array left = getPart(q, -1, 0, width), row = asRow(values), image = multiply(a, right);
  Array change = multiply(transposed(left), image), column = transposed(row);
  Array outside = (image - multiply(left, change)) / where(row == 0, 1, row);
  auto turn = [&](Array basis, Array mixed) {
    return multiply(basis, findTurn(mixed + transposed(mixed), values * values));
  };
  Array leftChange = turn(left, change * row) + outside;
  q = withGradientOf(
      q, {graph, padAxis(graph, *leftChange, rankOf(*q) - 1, 0, getExtent(q, -1) - width)});
  right = withGradientOf(right, turn(right, column * change));
  Array smooth = reduce(Add, getPart(q, -1, 0, width) * multiply(a, right), -2);
  return {q, withGradientOf(values, {graph, graph.squeeze(*smooth, -2)}), right};
}

} // namespace tenon::algebra
