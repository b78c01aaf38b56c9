// Dense linear algebra on the matrices in the last two axes, as loops of whole-matrix steps. They
// are not blocked, and so suit batches of small matrices. Halves must be widened first.
#pragma once

#include "compiler/import/decompose/Algebra.h"

namespace tenon::algebra {

Array transposed(Array a);
inline Array adjoint(Array a) { return conjugate(transposed(a)); }
inline Array multiply(Array a, Array b) { return {*a.graph, a.graph->matmul(*a, *b)}; }
/// As many rows as `a` has, and its type.
Array identityLike(Array a);
/// Fails unless the matrices are square.
Expr getOrder(Array a);

struct Pivoted {
  /// U, and below its diagonal L, whose own diagonal is 1.
  Array factors;
  /// [..., count]: the row that each in turn was exchanged with.
  Array exchanges;
};
/// Gaussian elimination of the first `count` columns, with partial pivoting.
Pivoted factorWithPivots(Array a, const Expr &count);
/// The bool matrix P for which a = P * L * U.
Array toPermutation(Array exchanges, const Expr &size);

struct Elimination {
  Array solution;
  /// [..., n], negated where rows were exchanged, so that their product is the determinant.
  Array pivots;
};
/// Solves a * x = b with partial pivoting. The batch axes broadcast.
Elimination eliminate(Array a, Array b);
/// The same for a triangular `a`, of which the other half is not read.
Array substitute(Array a, Array b, bool isUpper);
/// The lower factor, from the lower half of `a`.
Array cholesky(Array a);

/// Q and R of real matrices, with LAPACK's signs. Q is square if `isComplete`.
std::pair<Array, Array> factorOrthogonally(Array a, bool isComplete);

/// Q * c, or with `isAdjoint` Q^H * c, where Q is the product of reflections in LAPACK's packed
/// form: their normals are below the diagonal of `packed`, with a 1 on it, and their factors in
/// `scales`.
Array applyReflections(Array packed, Array scales, Array c, bool isAdjoint);

/// The ascending eigenvalues of real symmetric matrices, and the vectors as columns.
std::pair<Array, Array> diagonalize(Array a);

/// a = left * diag(values) * right^T, for real matrices. The values descend.
struct Singular {
  Array left, values, right;
};
Singular findSingular(Array a, bool isComplete = false);

} // namespace tenon::algebra
