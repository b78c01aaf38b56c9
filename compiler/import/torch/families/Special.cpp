// Special functions, from their series and continued fractions. Those cancel, so they run in f64.
// Each branch of a `where` gets an argument that is safe for it, or its gradient would be NaN.
#include "compiler/import/torch/families/Shared.h"

#include <numbers>

namespace tenon::torch {
namespace {

using std::numbers::pi, std::numbers::sqrt2, std::numbers::inv_sqrtpi;

/// Unlike Abs, it has a slope at 0.
Array fold(Array x) { return where(x < 0, -x, x); }

//===--- The error function's kin ---===//

constexpr double tailStart = 3;

/// exp(x^2) * erfc(x), from `tailStart` on.
Array scaledTail(Array x) {
  Array fraction = x = where(x < tailStart, tailStart, x);
  for (int depth = 20; depth > 0; --depth)
    fraction = x + depth / 2.0 / fraction;
  return inv_sqrtpi / fraction;
}

Array complement(Array x) {
  return where(x < tailStart, 1 - of(Erf, x), scaledTail(x) * of(Exp, -(x * x)));
}

Array scaledComplement(Array x) {
  Array near = where(x < tailStart, x, 0);
  return where(x < tailStart, of(Exp, near * near) * (1 - of(Erf, near)), scaledTail(x));
}

Array logComplement(Array x) {
  return where(x < tailStart, of(Log1p, -of(Erf, where(x < tailStart, x, 0))),
               of(Log, scaledTail(x)) - x * x);
}

/// The x >= 0 whose `logComplement` is `goal`, by Newton's method from a guess that is right at
/// both ends. Two steps with a gradient make the first and second derivatives exact.
Array invertLogComplement(Array goal) {
  Array x = of(Sqrt, 0.32 - goal) - std::sqrt(0.32);
  for (int step : llvm::seq(4)) {
    x = step == 2 ? detach(x) : x;
    Array reached = logComplement(x);
    x = x + (reached - goal) * of(Exp, reached + x * x) / (2 * inv_sqrtpi);
  }
  return where(goal == -INFINITY, INFINITY, x);
}

Array inverseErf(Array y) {
  Array x = invertLogComplement(of(Log1p, -fold(y)));
  return where(y < 0, -x, x);
}

Array normalQuantile(Array p) {
  Array x = invertLogComplement(of(Log, where(p < 0.5, p, 1 - p) * 2)) * sqrt2;
  return where(p < 0.5, -x, x);
}

Array logNormalShare(Array x) {
  Array tail = logComplement(fold(x) / sqrt2) - std::numbers::ln2;
  return where(x < 0, tail, of(Log1p, -of(Exp, tail)));
}

//===--- The gamma function's kin ---===//

/// B2, B4 and so on. The series that have them are used from `shift` on.
constexpr double bernoulli[] = {1.0 / 6, -1.0 / 30, 1.0 / 42, -1.0 / 30, 5.0 / 66, -691.0 / 2730};
constexpr int shift = 10;

/// The sum over k >= 1 of weigh(2k) * B(2k) / x^2k.
Array sumBernoulli(Array x, double (*weigh)(double)) {
  Array inverse = 1 / (x * x), sum = 0;
  for (size_t k = std::size(bernoulli); k > 0; --k)
    sum = (k == std::size(bernoulli) ? Array(bernoulli[k - 1] * weigh(2.0 * double(k)))
                                     : sum + bernoulli[k - 1] * weigh(2.0 * double(k))) *
          inverse;
  return sum;
}

Array reduceAngle(Array x) { return (x - of(Round, x)) * pi; }

Array logGamma(Array x) {
  Array isLeft = x <= 0, y = where(isLeft, 1 - x, x), small = where(y < shift, y, 1),
        rising = small;
  for (int step : llvm::seq(1, shift))
    rising = rising * (small + step);
  Array z = where(y < shift, y + shift, y);
  Array right = (z - 0.5) * of(Log, z) - z + 0.5 * std::log(2 * pi) +
                z * sumBernoulli(z, [](double n) { return 1 / (n * (n - 1)); }) -
                where(y < shift, of(Log, rising), 0);
  Array left = std::log(pi) - of(Log, of(Abs, of(Sin, reduceAngle(where(isLeft, x, 0.5))))) - right;
  return where(of(IsInf, x), INFINITY, where(isLeft, left, right));
}

Array digamma(Array x) {
  Array isLeft = x < 0, y = where(isLeft, 1 - x, x), z = y + shift;
  Array right = of(Log, z) - 0.5 / z - sumBernoulli(z, [](double n) { return 1 / n; });
  for (int step : llvm::seq(shift))
    right = right - 1 / (step == 0 ? y : y + step);
  Array left = right - pi / of(Tan, reduceAngle(where(isLeft, x, 0.25)));
  return where(isLeft, where(x == of(Round, x), NAN, left), right);
}

/// The sum over k >= 0 of (q + k)^-s, for q > 0, by Euler and Maclaurin's formula.
Array sumPowers(Array s, Array q) {
  Array z = q + shift, power = of(Pow, z, -s), sum = power * (z / (s - 1) + 0.5);
  for (int step : llvm::seq(shift))
    sum = sum + of(Pow, q + step, -s);
  Array term = power * s / z / 2;
  for (double n = 2; double number : bernoulli) {
    sum = sum + term * number;
    term = term * (s + (n - 1)) * (s + n) / (z * z * ((n + 1) * (n + 2)));
    n += 2;
  }
  return sum;
}

/// The terms left of 0 are the difference of two sums to the right of it.
Array zeta(Array s, Array q) {
  Array isLeft = q <= 0, start = where(isLeft, q - of(Floor, q), q);
  Array left = sumPowers(s, where(isLeft, 1 - start, 1)) - sumPowers(s, where(isLeft, 1 - q, 1));
  Array sum = sumPowers(s, start) + where(isLeft, of(Pow, -1, detach(s)) * left, 0);
  return where(s < 1, NAN, where((s == 1) | (start == 0), INFINITY, sum));
}

Results importPolygamma(GraphBuilder &graph, Node &node) {
  Array x(graph, node.tensorAs("self", F64));
  auto n = double(node.getInt("n"));
  if (n <= 0)
    return n == 0 ? *digamma(x) : graph.fail("the order is {0} but must not be negative", n);
  return *(zeta({graph, graph.scalar(F64, n + 1)}, x) * (std::pow(-1, n + 1) * std::tgamma(n + 1)));
}

Results importMultiLogGamma(GraphBuilder &graph, Node &node) {
  int64_t count = std::max<int64_t>(node.getInt("p"), 1);
  Array x(graph, graph.unsqueeze(node.tensorAs("self", F64), -1));
  Array terms = logGamma(x - Array(graph, graph.iota(Expr(count), 0)).as(F64) / 2);
  return graph.squeeze(
      *(reduce(Add, terms, -1) + double(count) * double(count - 1) / 4 * std::log(pi)), -1);
}

/// The loop of `step` runs as often as the largest of `counts` says.
SmallVector<Value>
repeatUpTo(Array counts, ValueRange initial,
           llvm::function_ref<SmallVector<Value>(Array done, Array left, ValueRange)> step) {
  GraphBuilder &graph = *counts.graph;
  Array most = of(Max, Array(graph, reduceAll(graph, Max, *counts.as(I64))), 0);
  Expr count = graph.size(*most, INT32_MAX, "steps");
  SmallVector<Value> results;
  if (!graph.hasFailed())
    results = graph.loop(count, initial, [&](const Expr &at, ValueRange carried) {
      return step(Array(graph, graph.dim(at)).as(F64), Array(graph, graph.dim(count - at)).as(F64),
                  carried);
    });
  return graph.hasFailed() ? SmallVector<Value>(initial) : results;
}

/// The first two arguments, in f64 and with one shape.
std::pair<Array, Array> getWidePair(GraphBuilder &graph, Node &node) {
  Value a = node.tensorAs(node.getArgumentName(0), F64),
        b = node.tensorAs(node.getArgumentName(1), F64);
  Shape shape = graph.broadcastShapes(shapeOf(a), shapeOf(b));
  return {{graph, graph.broadcast(a, shape)}, {graph, graph.broadcast(b, shape)}};
}

/// The share of the gamma function's integral below x or above it. The smaller one comes from a
/// series or a continued fraction; both need some sqrt(a) terms, and are summed from the last.
template <bool IsUpper>
Results importGammaShare(GraphBuilder &graph, Node &node) {
  auto [order, point] = getWidePair(graph, node);
  Array a = detach(order), x = detach(point), isLow = x < a + 1;
  Array isPlain = (a > 0) & (x > 0) & (a + x < INFINITY);
  Array isSlow = isPlain & (of(Abs, x - a) < a / 2);
  Array depth = 100 + 10 * of(Sqrt, where(isSlow, a, 0));
  Array sum(graph, repeatUpTo(depth, *where(isLow, 1, x), [&](Array, Array k, ValueRange carried) {
              Array rest(graph, carried[0]);
              return SmallVector<Value>{
                  *where(isLow, 1 + rest * x / (a + k), x + (2 * k - 1) - a - k * (k - a) / rest)};
            })[0]);
  Array logScale = logGamma(a);
  auto density = [&](Array at) { return of(Exp, (a - 1) * of(Log, at) - at - logScale); };
  Array share = where(isPlain, density(x) * x * where(isLow, sum / a, 1 / sum), 0);
  Array isBelow = where(isPlain, isLow, (x == 0) | (a == INFINITY));
  Array isUndefined = (a < 0) | (x < 0) | ((a == x) & ~isPlain) | isNan(a + x);
  share = where(isUndefined, NAN, where(IsUpper ? ~isBelow : isBelow, share, 1 - share));
  // The trapezoid rule has the integral's first two derivatives.
  Array area = (point - x) * (density(point) + density(x)) * (IsUpper ? -0.5 : 0.5);
  return *withGradientOf(share, area);
}

//===--- Orthogonal polynomials ---===//

/// The polynomial of degree k + 1, from those of degree k and k - 1.
using Recurrence = Array (*)(Array k, Array x, Array current, Array previous);

Array nextHermite(Array k, Array x, Array current, Array previous) {
  return 2 * (x * current - k * previous);
}
Array nextMonicHermite(Array k, Array x, Array current, Array previous) {
  return x * current - k * previous;
}
Array nextLaguerre(Array k, Array x, Array current, Array previous) {
  return ((2 * k + 1 - x) * current - k * previous) / (k + 1);
}
Array nextLegendre(Array k, Array x, Array current, Array previous) {
  return ((2 * k + 1) * x * current - k * previous) / (k + 1);
}
/// The four kinds differ only in the polynomial of degree 1.
template <int Slope, int Offset>
Array nextChebyshev(Array k, Array x, Array current, Array previous) {
  return where(k == 0, Slope * x + Offset, 2 * x * current - previous);
}

template <Recurrence next>
Results importPolynomial(GraphBuilder &graph, Node &node) {
  auto [point, order] = getWidePair(graph, node);
  Array x = detach(node.getName().contains("shifted") ? 2 * point - 1 : point);
  Array degree = where(order > -1, of(Trunc, detach(order)), -1);
  Value start = *(degree >= 0).as(F64);
  return repeatUpTo(degree, {start, start}, [&](Array k, Array, ValueRange carried) {
    Array current(graph, carried[0]), previous(graph, carried[1]);
    return SmallVector<Value>{*where(k < degree, next(k, x, current, previous), current), *current};
  })[0];
}

//===--- Bessel functions ---===//

/// The power series of J, or of I if `sign` is positive. The second is what Y and K make of it,
/// less their pole.
template <int Order>
std::pair<Array, Array> sumBesselSeries(Array x, double sign, int count) {
  Array quarter = x * x * (sign / 4), term = Order == 0 ? x * 0 + 1 : x / 2;
  Array sum = term, weighed = term * (Order / 2.0);
  double harmonic = Order / 2.0;
  for (int k = 1; k < count; ++k) {
    term = term * (quarter * (1.0 / (k * (k + Order))));
    harmonic += 0.5 / k + 0.5 / (k + Order);
    sum = sum + term;
    weighed = weighed + term * harmonic;
  }
  return {sum, (of(Log, x / 2) + std::numbers::egamma) * sum - weighed};
}

/// J or Y: the power series below 13, and Hankel's expansion from there on.
template <int Order, bool IsSecondKind>
Array oscillatingBessel(Array x) {
  Array size = IsSecondKind ? x : fold(x), isNear = size < 13;
  Array near = where(isNear, size, 1), far = where(isNear, 13, size), inverse = 1 / far;
  auto [regular, singular] = sumBesselSeries<Order>(near, -1, 33);
  Array series =
      IsSecondKind
          ? (Order == 0 ? singular : where(near == 0, -INFINITY, singular - 1 / near)) * (2 / pi)
          : regular;
  Array term = inverse * ((4 * Order - 1) / 8.0), parts[] = {1, term};
  for (int k = 2; k < 24; ++k) {
    term =
        term * (inverse * ((k % 2 ? 1 : -1) * (4 * Order - (2 * k - 1) * (2 * k - 1)) / (8.0 * k)));
    parts[k % 2] = parts[k % 2] + term;
  }
  Array angle = far - (Order + IsSecondKind + 0.5) * pi / 2;
  Array wave =
      (parts[0] * of(Cos, angle) - parts[1] * of(Sin, angle)) * of(Sqrt, inverse * (2 / pi));
  Array result = where(isNear, series, wave);
  return Order == 1 && !IsSecondKind ? where(x < 0, -result, result) : result;
}

/// K, perhaps times exp(x): the power series below 2. From there on the scaled function is the
/// integral over all u of exp(-u^2) (1 + u^2 / x)^Order / sqrt(2x + u^2), which suits trapezoids.
template <int Order, bool IsScaled>
Array decayingBessel(Array x) {
  constexpr double step = 0.3;
  Array isNear = x < 2, near = where(isNear, x, 1), far = where(isNear, 2, x),
        integral = step / of(Sqrt, 2 * far);
  for (int k = 1; k <= 20; ++k) {
    double square = k * step * k * step;
    Array term = 2 * step * std::exp(-square) / of(Sqrt, 2 * far + square);
    integral = integral + (Order == 0 ? term : term * (1 + square / far));
  }
  Array singular = sumBesselSeries<Order>(near, 1, 13).second;
  Array series = Order == 0 ? -singular : where(near == 0, INFINITY, singular + 1 / near);
  return IsScaled ? where(isNear, series * of(Exp, near), integral)
                  : where(isNear, series, integral * of(Exp, -far));
}

/// I(x) * exp(-|x|): the power series below 20, and the asymptotic one from there on.
template <int Order>
Array scaledBessel(Array x) {
  Array isNear = of(Abs, x) < 20, near = where(isNear, x, 0), far = where(isNear, 20, of(Abs, x));
  Array quarter = near * near / 4, series = 1, tail = 1, inverse = 1 / far;
  for (int k = 36; k > 0; --k)
    series = 1 + series * (quarter * (1.0 / (k * (k + Order))));
  for (int k = 14; k > 0; --k)
    tail = 1 + tail * (inverse * (((2 * k - 1) * (2 * k - 1) - 4 * Order) / (8.0 * k)));
  series = series * of(Exp, -of(Abs, near));
  tail = tail / of(Sqrt, far * (2 * pi));
  return Order == 0 ? where(isNear, series, tail)
                    : where(isNear, series * near / 2, tail * of(Sign, x));
}

template <int Order>
Array bessel(Array x) {
  return scaledBessel<Order>(x) * of(Exp, of(Abs, x));
}

//===--- Those that need no series ---===//

Array sineOverAngle(Array x) { return where(x == 0, 1, of(Sin, x) / where(x == 0, 1, x)); }

Array entropy(Array x) { return where(x < 0, -INFINITY, where(x == 0, 0, -x * of(Log, x))); }

Results importLogit(GraphBuilder &graph, Node &node) {
  Array x = getOperand(graph, node);
  if (double margin = node.getFloat("eps", -1); margin >= 0)
    x = where(x < margin, margin, where(x > 1 - margin, 1 - margin, x));
  return *of(Log, x / (1 - x));
}

template <Array (*formula)(Array)>
Results importWide(GraphBuilder &graph, Node &node) {
  return *formula({graph, node.tensorAs(node.getSelfName(), F64)});
}

Results importZeta(GraphBuilder &graph, Node &node) {
  Array s(graph, node.tensorAs("self", F64));
  return *zeta(s, {graph, node.tensorAs("other", F64)});
}

// clang-format off
const Operator operators[] = {
    {"erfc special_erfc prims.erfc",                importWide<complement>, Aliasing::None,
     "It is computed in f64, as is all of this family but `logit`, `sinc` and `special_entr`."},
    {"special_erfcx prims.erfcx",                   importWide<scaledComplement>},
    {"erfinv special_erfinv prims.erf_inv",         importWide<inverseErf>},
    {"special_ndtr",                                importWide<[](Array x) { return complement(x / -sqrt2) / 2; }>},
    {"special_log_ndtr",                            importWide<logNormalShare>},
    {"special_ndtri prims.ndtri",                   importWide<normalQuantile>},
    {"lgamma special_gammaln prims.lgamma",         importWide<logGamma>},
    {"digamma special_digamma special_psi prims.digamma", importWide<digamma>},
    {"polygamma special_polygamma",                 importPolygamma},
    {"mvlgamma special_multigammaln",               importMultiLogGamma},
    {"special_zeta prims.zeta",                     importZeta},
    {"igamma special_gammainc prims.igamma",        importGammaShare<false>, Aliasing::None,
     "As in PyTorch, only the second argument has a gradient."},
    {"igammac special_gammaincc prims.igammac",     importGammaShare<true>},
    {"special_chebyshev_polynomial_t special_shifted_chebyshev_polynomial_t", importPolynomial<nextChebyshev<1, 0>>},
    {"special_chebyshev_polynomial_u special_shifted_chebyshev_polynomial_u", importPolynomial<nextChebyshev<2, 0>>},
    {"special_chebyshev_polynomial_v special_shifted_chebyshev_polynomial_v", importPolynomial<nextChebyshev<2, -1>>},
    {"special_chebyshev_polynomial_w special_shifted_chebyshev_polynomial_w", importPolynomial<nextChebyshev<2, 1>>},
    {"special_hermite_polynomial_h",                importPolynomial<nextHermite>},
    {"special_hermite_polynomial_he",               importPolynomial<nextMonicHermite>},
    {"special_laguerre_polynomial_l",               importPolynomial<nextLaguerre>},
    {"special_legendre_polynomial_p",               importPolynomial<nextLegendre>},
    {"special_bessel_j0 prims.bessel_j0",           importWide<oscillatingBessel<0, false>>},
    {"special_bessel_j1 prims.bessel_j1",           importWide<oscillatingBessel<1, false>>},
    {"special_bessel_y0",                           importWide<oscillatingBessel<0, true>>},
    {"special_bessel_y1",                           importWide<oscillatingBessel<1, true>>},
    {"special_modified_bessel_k0",                  importWide<decayingBessel<0, false>>},
    {"special_modified_bessel_k1",                  importWide<decayingBessel<1, false>>},
    {"special_scaled_modified_bessel_k0",           importWide<decayingBessel<0, true>>},
    {"special_scaled_modified_bessel_k1",           importWide<decayingBessel<1, true>>},
    {"i0 special_i0 special_modified_bessel_i0 prims.bessel_i0", importWide<bessel<0>>},
    {"special_i1 special_modified_bessel_i1 prims.bessel_i1", importWide<bessel<1>>},
    {"special_i0e prims.bessel_i0e",                importWide<scaledBessel<0>>},
    {"special_i1e prims.bessel_i1e",                importWide<scaledBessel<1>>},
    {"special_spherical_bessel_j0 prims.spherical_bessel_j0", importWide<sineOverAngle>},
    {"sinc special_sinc",                           importUnary<[](Array x) { return sineOverAngle(x * pi); }>},
    {"special_entr",                                importUnary<entropy>},
    {"logit special_logit",                         importLogit},
};
// clang-format on

} // namespace

Array kaiser(Array position, double beta) {
  Array x = 2 * position.as(F64) - 1, top(*x.graph, x.graph->scalar(F64, beta));
  return bessel<0>(of(Sqrt, of(Max, 1 - x * x, 0)) * top) / bessel<0>(top);
}

const Family specialFamily{"Special functions", operators};

} // namespace tenon::torch
