// The normal form of expressions, and its simplifications and prover against brute force.
#include "test/unit/TestGraph.h"

#include "llvm/Support/MathExtras.h"

#include <random>

using namespace tenon;

namespace {

const Expr m = Expr::symbol("m"), n = Expr::symbol("n");

/// Values of m and n, and of the loop indices i < m and j < 4.
struct Point {
  int64_t m, n, i, j;
};

std::vector<Point> listPoints(bool withIndices) {
  std::vector<Point> points;
  for (int64_t first : {0, 1, 2, 3, 7})
    for (int64_t second : {0, 1, 2, 5, 12})
      for (int64_t i : llvm::seq(withIndices ? first : 1))
        for (int64_t j : llvm::seq(withIndices ? 4 : 1))
          points.push_back({first, second, i, j});
  return points;
}

int64_t valueAt(const Expr &expr, const Point &point) {
  auto lookup = [&](const Atom &atom) -> std::optional<Expr> {
    if (atom.kind == Atom::Index)
      return atom.id == 0 ? point.i : point.j;
    return atom.name == "m" ? point.m : point.n;
  };
  return *expr.substitute(lookup).getConstant();
}

/// An expression, and its value at each point as computed without Expr.
struct Sample {
  Expr expr;
  std::vector<int64_t> values;
};

struct Sampler {
  bool withIndices;
  std::vector<Point> points = listPoints(withIndices);
  std::mt19937 random{7};

  Sample leaf(const Expr &expr) {
    Sample sample{expr};
    for (const Point &point : points)
      sample.values.push_back(valueAt(expr, point));
    return sample;
  }

  static Sample combine(const Expr &expr, Sample a, const Sample &b, auto operation) {
    for (auto [x, y] : llvm::zip_equal(a.values, b.values))
      x = operation(x, y);
    return {expr, a.values};
  }

  Sample next(int depth) {
    if (depth == 0) {
      Expr leaves[] = {int64_t(random() % 13) - 4, m, n, Expr::index(0, m), Expr::index(1, 4)};
      return leaf(leaves[random() % (withIndices ? 5 : 3)]);
    }
    Sample a = next(depth - 1), b = next(int(random() % depth));
    Expr divisors[] = {2, 3, 4, 8, -2, n + 1, 2 * n + 2, withIndices ? m : 6};
    Sample d = leaf(divisors[random() % std::size(divisors)]);
    auto divide = [](int64_t x, int64_t y) { return llvm::divideFloorSigned(x, y); };
    switch (random() % 8) {
    case 0:
      return combine(a.expr + b.expr, a, b, std::plus());
    case 1:
      return combine(a.expr - b.expr, a, b, std::minus());
    case 2:
      return combine(a.expr * b.expr, a, b, std::multiplies());
    case 3:
      return combine(a.expr * d.expr, a, d, std::multiplies());
    case 4:
      return combine(floorDiv(a.expr, d.expr), a, d, divide);
    case 5:
      return combine(floorMod(a.expr, d.expr), a, d,
                     [&](int64_t x, int64_t y) { return x - divide(x, y) * y; });
    case 6:
      return combine(min(a.expr, b.expr), a, b, std::ranges::min);
    default:
      return combine(max(a.expr, b.expr), a, b, std::ranges::max);
    }
  }
};

} // namespace

TEST_CASE("Equal polynomials have one normal form") {
  Sampler sampler{false};
  for (int trial = 0; trial < 300; ++trial) {
    Expr a = sampler.next(2).expr, b = sampler.next(2).expr, c = sampler.next(1).expr;
    REQUIRE((a + b) * c == c * b + a * c);
    REQUIRE((a * b) * c == a * (c * b));
    REQUIRE(a + b - a == b);
    REQUIRE(hash_value(a * b + c) == hash_value(c + b * a));
    if (b != 0)
      REQUIRE(exactDiv(a * b, b) == a);
  }
}

TEST_CASE("Simplification keeps values, and the prover claims nothing false") {
  Sampler sampler{GENERATE(false, true)};
  for (int trial = 0; trial < 1000; ++trial) {
    Sample sample = sampler.next(1 + trial % 4);
    INFO(sample.expr.str());
    std::vector<int64_t> actual;
    actual.reserve(sampler.points.size());
    for (const Point &point : sampler.points)
      actual.push_back(valueAt(sample.expr, point));
    REQUIRE(actual == sample.values);
    auto [lowest, highest] = std::ranges::minmax(sample.values);
    REQUIRE_FALSE(provablyLess(lowest, sample.expr));
    REQUIRE_FALSE(provablyLess(sample.expr, highest));
  }
}

TEST_CASE("Division undoes the arithmetic of addresses") {
  Expr i = Expr::index(0, m), j = Expr::index(1, n), k = Expr::index(2, 4);
  CHECK(floorDiv(i * n + j, n) == i);
  CHECK(floorMod(i * n + j, n) == j);
  CHECK(floorDiv(4 * i + k, 8) == floorDiv(i, 2));
  CHECK(floorDiv(floorDiv(n, 2), 2) == floorDiv(n, 4));
  CHECK(ceilDiv(2 * n, 2) == n);
  CHECK_FALSE(exactDiv(m * n + 1, n));
}

TEST_CASE("The prover knows the bounds that shapes depend on") {
  CHECK(provablyLessEqual(min(n, 512), n));
  CHECK(provablyLessEqual(2 * floorDiv(n, 2), n));
  CHECK(provablyLess(Expr::index(0, n), n + m));
  CHECK(provablyNonNegative(floorMod(n - 5, 3)));
  CHECK_FALSE(provablyLessEqual(m, n));
  CHECK(min(n, INT64_MAX) == n);
  CHECK(max(n, INT64_MIN) == n);
}

TEST_CASE("A stride exists only where an expression is linear in the index") {
  Expr i = Expr::index(0, m);
  CHECK((i * n * 3 + 5).getStride(0) == 3 * n);
  CHECK(n.getStride(0) == 0);
  CHECK_FALSE((i * i).getStride(0));
  CHECK_FALSE(floorDiv(i, 2).getStride(0));
}

TEST_CASE("A chain of clamps stays flat") {
  Expr shrunk = n, grown = n;
  for (int step = 0; step < 100; ++step) {
    shrunk = max(shrunk - 1, 0);
    grown = min(grown + 1, m);
  }
  CHECK(shrunk == max(n - 100, 0));
  CHECK(grown == min(n + 100, m));
}
