// Determinants, inverses, solvers and factorizations.
#include "compiler/import/decompose/Algorithms.h"
#include "compiler/import/decompose/Factorizations.h"
#include "compiler/import/decompose/Indexing.h"
#include "compiler/import/decompose/Movement.h"
#include "compiler/import/torch/families/Shared.h"

#include <cfloat>

namespace tenon::torch {
namespace {

Array getMatrices(GraphBuilder &graph, Node &node, size_t position = 0) {
  node.ignore({"check_errors", "driver"});
  Value x = widen(graph, node.tensor(node.getArgumentName(position)));
  if (rankOf(x) < 2)
    graph.fail("\"{0}\" must have at least two axes", node.getArgumentName(position));
  return {graph, graph.hasFailed() ? graph.splat(F32, {1, 1}, 1) : x};
}

Array dropLastAxis(Array x) { return {*x.graph, x.graph->squeeze(*x, -1)}; }
Array addLastAxis(Array x) { return {*x.graph, x.graph->unsqueeze(*x, -1)}; }

/// LAPACK's status: the first place along the last axis, counted from 1, that has failed; or 0.
Value findFailure(Array hasFailed) {
  GraphBuilder &graph = *hasFailed.graph;
  Array places = Array(graph, graph.iota(shapeOf(*hasFailed), -1)) + 1;
  Array first = reduce(Min, where(hasFailed, places, INT32_MAX), -1);
  return *dropLastAxis(where(first >= INT32_MAX, 0, first));
}

Value makeEmpty(GraphBuilder &graph) { return graph.splat(F32, Expr(0), 0); }

Array invert(Array a) { return eliminate(a, identityLike(a)).solution; }

//===--- Elimination ---===//

Array findPivots(Array a) {
  return eliminate(a, {*a.graph, a.graph->sliceAxis(*a, -1, 0, 0)}).pivots;
}

Results importDeterminant(GraphBuilder &graph, Node &node) {
  Array a = getMatrices(graph, node);
  return isComplex(a.getType()) ? *dropLastAxis(reduce(Mul, findPivots(a), -1))
                                : determinant(graph, *a);
}

Results importLogDeterminant(GraphBuilder &graph, Node &node) {
  Array pivots = findPivots(getMatrices(graph, node)), sizes = of(Abs, pivots);
  Array signs =
      isComplex(pivots.getType()) ? pivots / where(sizes == 0, 1, sizes) : of(Sign, pivots);
  Array sign = dropLastAxis(reduce(Mul, signs, -1));
  Array logarithm = dropLastAxis(reduce(Add, of(Log, sizes), -1));
  if (node.getName() != "logdet")
    return {*sign, *logarithm};
  return *(logarithm + of(Log, isComplex(sign.getType()) ? sign : detach(sign)));
}

Results importInverse(GraphBuilder &graph, Node &node) {
  Array a = getMatrices(graph, node);
  auto [inverse, pivots] = eliminate(a, identityLike(a));
  return {*inverse, findFailure(pivots == 0)};
}

Results importSolve(GraphBuilder &graph, Node &node) {
  Array a = getMatrices(graph, node), b = getOperand(graph, node, "B");
  bool isVector = rankOf(*b) == 1 || shapeOf(*b) == shapeOf(*a).drop_back(),
       isLeft = node.getFlag("left", true);
  b = isVector ? addLastAxis(b) : b;
  Array x = isLeft ? eliminate(a, b).solution
                   : transposed(eliminate(transposed(a), transposed(b)).solution);
  Results results(node.getResultCount());
  if (results.size() > 1)
    results.back() = findFailure(findPivots(a) == 0);
  if (!results.empty())
    results[0] = *(isVector ? dropLastAxis(x) : x);
  return results;
}

Results importSolveTriangular(GraphBuilder &graph, Node &node) {
  bool isOld = node.getName() == "triangular_solve";
  Array given = getMatrices(graph, node, isOld), b = getMatrices(graph, node, !isOld), a = given;
  bool isUpper = node.getFlag("upper", true), isRight = !node.getFlag("left", true);
  if (node.getFlag("unitriangular"))
    a = where(identityLike(a) == 1, 1, a);
  if (node.getFlag("transpose") || isRight)
    std::tie(a, isUpper) = std::pair(transposed(a), !isUpper);
  Array x = substitute(a, isRight ? transposed(b) : b, isUpper);
  if (!isOld || graph.hasFailed())
    return *(isRight ? transposed(x) : x);
  Shape shape(shapeOf(*x));
  shape.back() = getOrder(a);
  return {*x, graph.broadcast(*given, shape)};
}

/// P, L and U.
Results unpack(GraphBuilder &graph, const Pivoted &pivoted) {
  Value packed = *pivoted.factors;
  Expr rows = graph.extent(packed, -2), count = min(rows, graph.extent(packed, -1));
  Array diagonals(graph, numberDiagonals(graph, rows, count));
  Array left(graph, graph.sliceAxis(packed, -1, 0, count));
  return {
      *toPermutation(pivoted.exchanges, rows),
      *where(diagonals < 0, left, (diagonals == 0).as(left.getType())),
      keepTriangle(graph, graph.sliceAxis(packed, -2, 0, count), graph.dim(0), /*isUpper=*/true)};
}

Results importLu(GraphBuilder &graph, Node &node) {
  Array a = getMatrices(graph, node);
  if (!node.getFlag("pivot", true))
    return graph.fail("it is supported only with pivoting");
  Pivoted pivoted = factorWithPivots(a, min(graph.extent(*a, -2), graph.extent(*a, -1)));
  if (node.getName() == "linalg_lu")
    return unpack(graph, pivoted);
  return {*pivoted.factors, *(pivoted.exchanges + 1),
          findFailure(Array(graph, takeDiagonal(graph, *pivoted.factors)) == 0)};
}

/// LAPACK counts rows from 1.
Pivoted getPivoted(GraphBuilder &graph, Node &node, size_t position) {
  Array factors = getMatrices(graph, node, position);
  return {factors, Array(graph, node.tensorAs(node.getArgumentName(position + 1), I64)) - 1};
}

Results importLuUnpack(GraphBuilder &graph, Node &node) {
  Results results = unpack(graph, getPivoted(graph, node, 0));
  if (!node.getFlag("unpack_pivots", true))
    results[0] = makeEmpty(graph);
  if (!node.getFlag("unpack_data", true))
    results[1] = results[2] = makeEmpty(graph);
  return results;
}

Results importLuSolve(GraphBuilder &graph, Node &node) {
  bool isOld = node.getName() == "lu_solve", isRight = !node.getFlag("left", true);
  auto [upper, exchanges] = getPivoted(graph, node, isOld);
  Array lower = where(identityLike(upper) == 1, 1, upper),
        b = getMatrices(graph, node, isOld ? 0 : 2);
  Array p = toPermutation(exchanges, getOrder(upper)).as(upper.getType());
  b = isRight ? adjoint(b) : b;
  Array x =
      node.getFlag("adjoint") == isRight
          ? substitute(upper, substitute(lower, multiply(transposed(p), b), false), true)
          : multiply(p, substitute(adjoint(lower), substitute(adjoint(upper), b, false), true));
  return *(isRight ? adjoint(x) : x);
}

/// Only one half is read, but both share the gradient.
Array readSymmetric(Array a, bool isUpper) {
  Array diagonals(*a.graph, numberDiagonals(*a.graph, getOrder(a), getOrder(a)));
  return withGradientOf(where(isUpper ? diagonals >= 0 : diagonals <= 0, a, adjoint(a)),
                        (a + adjoint(a)) * 0.5);
}

Results importCholesky(GraphBuilder &graph, Node &node) {
  bool isUpper = node.getFlag("upper");
  Array lower = cholesky(readSymmetric(getMatrices(graph, node), isUpper));
  Array diagonal = Array(graph, takeDiagonal(graph, *lower)).as(getRealType(lower.getType()));
  return {*(isUpper ? adjoint(lower) : lower), findFailure(~(diagonal > 0))};
}

Results importCholeskySolve(GraphBuilder &graph, Node &node) {
  bool isInverse = !node.has("input2"), isUpper = node.getFlag("upper");
  Array factor = getMatrices(graph, node, !isInverse), lower = isUpper ? adjoint(factor) : factor;
  Array b = isInverse ? identityLike(lower) : getMatrices(graph, node);
  Array x = substitute(adjoint(lower), substitute(lower, b, /*isUpper=*/false), /*isUpper=*/true);
  if (!isInverse)
    return *x;
  // PyTorch gives a gradient to the half that is not read, as if the factor were a full matrix.
  Array unread(graph,
               keepTriangle(graph, *(lower - detach(lower)), graph.dim(1), /*isUpper=*/true));
  Array change = multiply(unread, adjoint(lower));
  return *withGradientOf(x, x - multiply(multiply(x, change + adjoint(change)), x));
}

Results importTensorInverse(GraphBuilder &graph, Node &node) {
  Value x = node.operand("self");
  int64_t count = std::clamp<int64_t>(node.getInt("ind", 2), 0, rankOf(x));
  Shape shape(shapeOf(x));
  Expr size = product(ShapeRef(shape).take_front(count));
  std::rotate(shape.begin(), shape.begin() + count, shape.end());
  return graph.reshape(*invert({graph, graph.reshape(x, {size, size})}), shape);
}

Results importTensorSolve(GraphBuilder &graph, Node &node) {
  Value a = node.operand("self"), b = node.operand("other");
  SmallVector<int64_t> order = axisRange(0, rankOf(a));
  for (int64_t axis : node.getInts("dims")) {
    llvm::erase(order, axis = graph.normalizeAxis(axis, rankOf(a)));
    order.push_back(axis);
  }
  a = graph.transpose(a, order);
  Expr size = elementCountOf(b);
  Array matrix(graph, graph.reshape(a, {size, size})), column(graph, graph.reshape(b, {size, 1}));
  return graph.reshape(*eliminate(matrix, column).solution,
                       shapeOf(a).drop_front(std::min(rankOf(a), rankOf(b))));
}

//===--- Powers ---===//

Results importMatrixPower(GraphBuilder &graph, Node &node) {
  Array a = getMatrices(graph, node);
  int64_t exponent = node.getInt("n");
  std::optional<Array> power;
  for (Array square = exponent < 0 ? invert(a) : a; exponent != 0;
       exponent /= 2, square = multiply(square, square))
    if (exponent % 2 != 0)
      power = power ? multiply(*power, square) : square;
  return power ? **power : graph.broadcast(*identityLike(a), shapeOf(*a));
}

/// Halves each matrix until its norm is at most 1, sums Taylor's series, and squares as often.
Results importMatrixExponential(GraphBuilder &graph, Node &node) {
  constexpr int64_t maxHalvings = 64;
  Array a = getMatrices(graph, node), identity = identityLike(a);
  Array norm = detach(reduce(Max, reduce(Add, of(Abs, a), -2), -1));
  Array halvings = where(norm > 1, of(Min, of(Ceil, of(Log, norm) / std::log(2)), maxHalvings), 0);
  Array small = a * of(Pow, 0.5, halvings), sum = identity;
  for (int degree = norm.getType() == F32 ? 11 : 18; degree > 0; --degree)
    sum = identity + multiply(small, sum) / degree;
  Expr count = graph.size(*of(Max, Array(graph, reduceAll(graph, Max, *halvings.as(I64))), 0),
                          maxHalvings, "squarings");
  if (graph.hasFailed())
    return {};
  return graph.loop(count, *sum, [&](const Expr &step, ValueRange carried) {
    Array power(graph, carried[0]), isDue = Array(graph, graph.dim(step)) < halvings.as(I64);
    return SmallVector<Value>{*where(isDue, multiply(power, power), power)};
  });
}

Results importVandermonde(GraphBuilder &graph, Node &node) {
  Value x = atLeastVector(graph, node.operand(node.getSelfName()));
  Shape shape(shapeOf(x));
  shape.push_back(node.getExpr("N", graph.extent(x, -1)));
  graph.require(shape.back(), "it cannot have {0} columns", shape.back());
  Value powers = accumulate(graph, Mul, graph.broadcast(graph.unsqueeze(x, -1), shape), -1, true);
  return node.getFlag("increasing", node.getName() != "vander") ? powers
                                                                : reverse(graph, powers, rankOf(x));
}

//===--- Orthogonal factors ---===//

Results importQr(GraphBuilder &graph, Node &node) {
  StringRef mode = node.getChoice("mode", {"reduced", "complete", "r"});
  auto [q, r] = factorOrthogonally(getMatrices(graph, node), mode == "complete");
  return {mode == "r" ? makeEmpty(graph) : *q, *r};
}

Results importReflections(GraphBuilder &graph, Node &node) {
  Array packed = getMatrices(graph, node), scales = getOperand(graph, node, 1);
  if (node.getName() != "ormqr") {
    Value diagonals = numberDiagonals(graph, graph.extent(*packed, -2), graph.extent(*packed, -1));
    Value start =
        graph.broadcast(*(Array(graph, diagonals) == 0).as(packed.getType()), shapeOf(*packed));
    return *applyReflections(packed, scales, {graph, start}, /*isAdjoint=*/false);
  }
  Array c = getMatrices(graph, node, 2);
  bool isAdjoint = node.getFlag("transpose");
  return node.getFlag("left", true)
             ? *applyReflections(packed, scales, c, isAdjoint)
             : *adjoint(applyReflections(packed, scales, adjoint(c), !isAdjoint));
}

/// In f64, since the shift that `diagonalize` adds would round small eigenvalues away.
std::pair<Array, Array> diagonalizeWide(Array a, bool isUpper) {
  return diagonalize(readSymmetric(a.as(promote(a.getType(), F64)), isUpper));
}

Results importEigen(GraphBuilder &graph, Node &node) {
  bool isUpper = node.getString("UPLO", "L").equals_insensitive("U");
  auto [values, vectors] = diagonalizeWide(getMatrices(graph, node), isUpper);
  return {*values, node.getFlag("compute_v", true) ? *vectors : makeEmpty(graph)};
}

Results importSingular(GraphBuilder &graph, Node &node) {
  StringRef name = node.getName();
  bool hasVectors = node.getFlag("compute_uv", true);
  bool isComplete = name == "svd" ? !node.getFlag("some", true) || !hasVectors
                                  : node.getFlag("full_matrices", name == "linalg_svd");
  auto [left, values, right] = findSingular(getMatrices(graph, node), isComplete);
  if (name == "linalg_svdvals")
    return *values;
  auto finish = [&](Array vectors) {
    return hasVectors      ? *vectors
           : name == "svd" ? graph.splat(F32, shapeOf(*vectors), 0)
                           : makeEmpty(graph);
  };
  return {finish(left), *values, finish(name == "svd" ? right : transposed(right))};
}

/// Which singular values are large enough to count.
Array findSignificant(GraphBuilder &graph, Node &node, Array a, Array values) {
  ElementType type = values.getType();
  auto getTolerance = [&](StringRef name) {
    return addLastAxis({graph, node.tensorAs(name, type, 0)});
  };
  StringRef relativeName = node.has("rcond") ? "rcond" : "rtol";
  Array absolute = getTolerance(node.has("tol") ? "tol" : "atol"),
        relative = getTolerance(relativeName);
  if (node.getName() == "pinverse" && !node.has("rcond")) {
    relative = 1e-15;
  } else if (!node.has(relativeName) && !node.has("tol")) {
    Array size(graph, graph.dim(max(graph.extent(*a, -1), graph.extent(*a, -2))));
    relative = where(absolute > 0, 0, size.as(type) * (type == F32 ? FLT_EPSILON : DBL_EPSILON));
  }
  return values > of(Max, absolute, relative * reduce(Max, values, -1));
}

Array getPerhapsSymmetric(GraphBuilder &graph, Node &node) {
  Array a = getMatrices(graph, node);
  return node.getFlag("hermitian") ? readSymmetric(a, /*isUpper=*/false) : a;
}

Results importRank(GraphBuilder &graph, Node &node) {
  Array a = getPerhapsSymmetric(graph, node);
  return *dropLastAxis(
      reduce(Add, findSignificant(graph, node, a, findSingular(a).values).as(I64), -1));
}

/// Its gradient is Golub and Pereyra's, which holds where singular values are equal too.
Results importPseudoInverse(GraphBuilder &graph, Node &node) {
  Array a = getMatrices(graph, node), fixed = detach(a);
  auto [left, values, right] = findSingular(detach(getPerhapsSymmetric(graph, node)));
  Array inverses = where(findSignificant(graph, node, a, values), 1 / values, 0);
  Array p = detach(multiply(right, addLastAxis(inverses) * transposed(left))), pt = transposed(p);
  Array behind = multiply(multiply(p, pt), transposed(a)),
        ahead = multiply(transposed(a), multiply(pt, p));
  return *withGradientOf(p, behind - multiply(multiply(behind, fixed), p) + ahead -
                                multiply(multiply(p, fixed), ahead) - multiply(multiply(p, a), p));
}

constexpr StringRef noErrors =
    "Here and in its kin, a matrix that is singular or not positive definite gives infinities or "
    "NaN, where PyTorch raises an error.";

// clang-format off
const Operator operators[] = {
    {"det linalg_det _linalg_det",                  importDeterminant, Aliasing::None,
     "This family is meant for small matrices: its loops are not blocked."},
    {"slogdet linalg_slogdet _linalg_slogdet logdet", importLogDeterminant},
    {"inverse linalg_inv linalg_inv_ex",            importInverse, Aliasing::None, noErrors},
    {"linalg_solve linalg_solve_ex _linalg_solve_ex", importSolve},
    {"linalg_solve_triangular triangular_solve",    importSolveTriangular},
    {"linalg_lu linalg_lu_factor linalg_lu_factor_ex _lu_with_info", importLu},
    {"lu_unpack",                                   importLuUnpack},
    {"lu_solve linalg_lu_solve",                    importLuSolve},
    {"linalg_cholesky linalg_cholesky_ex",          importCholesky},
    {"cholesky_solve cholesky_inverse",             importCholeskySolve},
    {"_linalg_check_errors",                        [](GraphBuilder &, Node &node) { node.ignore({"", "info", "api_name", "is_matrix"}); return Results(); }},
    {"linalg_tensorinv",                            importTensorInverse},
    {"linalg_tensorsolve",                          importTensorSolve},
    {"matrix_power linalg_matrix_power",            importMatrixPower},
    {"matrix_exp linalg_matrix_exp",                importMatrixExponential},
    {"vander linalg_vander",                        importVandermonde},
    {"linalg_qr",                                   importQr, Aliasing::None,
     "Real matrices only, as for eigenvalues and singular values."},
    {"linalg_householder_product orgqr ormqr",      importReflections},
    {"linalg_eigh _linalg_eigh linalg_eigvalsh",    importEigen, Aliasing::None,
     "It is computed in f64. As in `svd`, a vector may have the other sign than PyTorch's."},
    {"svd linalg_svd _linalg_svd linalg_svdvals",   importSingular},
    {"linalg_matrix_rank",                          importRank},
    {"pinverse linalg_pinv",                        importPseudoInverse},
};
// clang-format on

} // namespace

const Family linearAlgebraFamily{"Linear algebra", operators};

} // namespace tenon::torch
