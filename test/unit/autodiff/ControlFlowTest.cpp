// The gradients of branches and loops against finite differences.
#include "test/unit/autodiff/GradientGraph.h"

namespace tenon::test {
namespace {

using enum Function;
using Values = SmallVector<Value>;

Value getRow(GraphBuilder &g, Value x, const Expr &row) {
  return g.squeeze(g.sliceAxis(x, 0, row, 1), 0);
}

TEST_CASE("if") {
  GradientGraph g;
  Value flag = g.given({}, {GENERATE(0., 1.)}, ElementType::Bool);
  Value x = g.random({2, 2}), y = g.random({2, 2}), z = g.random({2, 2});
  auto inner = [&] {
    return g.ifElse(
        g.map(Gt, {g.reduce(Add, x, {0, 1}), 0}), [&] { return Values{g.mul(x, z)}; },
        [&] { return Values{g.map(Exp, {z})}; })[0];
  };
  g.check(g.ifElse(
      flag, [&] { return Values{g.map(Tanh, {g.matmul(x, y)}), getRow(g, x, 1), g.dim(1)}; },
      [&] { return Values{inner(), getRow(g, y, 0), g.dim(2)}; }));
}

TEST_CASE("a recurrent cell") {
  GradientGraph g;
  Expr steps = g.dimension("steps", GENERATE(0, 1, 4));
  Value xs = g.random({steps, 2, 3}), weight = g.random({3, 3}), bias = g.random({3});
  bool isReversed = GENERATE(false, true);
  g.check(g.loop(steps, g.random({2, 3}), [&](const Expr &step, ValueRange state) {
    Value sum = g.add(g.matmul(state[0], weight), bias);
    Value next = g.map(Tanh, {g.add(sum, getRow(g, xs, isReversed ? steps - 1 - step : step))});
    return Values{next, next, g.mul(next, state[0])};
  }));
}

TEST_CASE("a weight that a loop uses in several ways") {
  GradientGraph g;
  Value weight = g.random({4, 4}), start = g.random({1, 4});
  g.check(g.loop(GENERATE(0, 3), start, [&](const Expr &, ValueRange state) {
    Value hidden = g.map(Sin, {g.matmul(state[0], weight)});
    hidden = g.mul(hidden, g.reduce(Add, weight, 0));
    return Values{g.matmul(hidden, g.transpose(weight, {1, 0}))};
  }));
}

TEST_CASE("carried values") {
  GradientGraph g;
  Value x = g.random({3}), y = g.random({3});
  SECTION("that change places, of which one starts as a constant and one is an integer") {
    Values start{x, g.splat(ElementType::F64, {3}, 1), g.dim(1)};
    g.check(g.loop(4, start, [&](const Expr &step, ValueRange s) {
      return Values{g.map(Sin, {g.mul(s[1], s[2])}), s[0], g.add(s[2], g.dim(step))};
    })[0]);
  }
  SECTION("that are replaced by values from outside") {
    g.check(g.loop(3, x, [&](const Expr &, ValueRange s) { return Values{y, g.mul(s[0], y), x}; }));
  }
}

TEST_CASE("slices that move with the counter") {
  GradientGraph g;
  Value x = g.random({9, 4});
  auto checkItem = [&](llvm::function_ref<Value(const Expr &, Value)> read) {
    g.check(g.loop(3, x, [&](const Expr &step, ValueRange carried) {
      return Values{g.map(Sin, {carried[0]}), g.map(Exp, {read(step, carried[0])})};
    }));
  };
  SECTION("in blocks") {
    checkItem([&](const Expr &t, Value) { return g.sliceAxis(x, 0, t * 2 + 1, 2); });
  }
  SECTION("in steps") {
    checkItem([&](const Expr &t, Value) { return g.slice(x, {t * 3, 1}, {1, 2}, {1, 2}); });
  }
  SECTION("along the last axis") {
    checkItem([&](const Expr &t, Value) { return g.sliceAxis(x, 1, t, 1); });
  }
  SECTION("overlapping") {
    checkItem([&](const Expr &t, Value) { return g.sliceAxis(x, 0, t, 3, 2); });
  }
  SECTION("along a diagonal") {
    checkItem([&](const Expr &t, Value) { return g.slice(x, {t * t, t}, {1, 1}, {1, 1}); });
  }
  SECTION("of a carried value") {
    checkItem([&](const Expr &t, Value carried) { return getRow(g, carried, t); });
  }
}

TEST_CASE("loops that end early") {
  GradientGraph g;
  // The second count is too large to set room aside for.
  auto count =
      GENERATE(std::optional<Expr>(6), std::optional<Expr>(1 << 22), std::optional<Expr>());
  bool stacks = count != Expr(1 << 22) && GENERATE(false, true), isNested = GENERATE(false, true);
  Value trips = g.given({}, {GENERATE(0., 1., 3.)}, ElementType::I64);
  Value xs = g.random({6, 3}), weight = g.random({3, 3}), start = g.random({1, 3});
  auto run = [&](Value first) {
    Values results =
        g.loopWhile(count, {g.map(Gt, {trips, 0}), first}, [&](const Expr &step, ValueRange state) {
          Value next = g.map(Tanh, {g.add(g.matmul(state[1], weight), getRow(g, xs, step))});
          Values yielded{g.map(Gt, {trips, g.dim(step + 1)}), next};
          if (stacks)
            yielded.push_back(g.mul(next, state[1]));
          return yielded;
        });
    return stacks ? g.mul(results[1], g.reduce(Add, g.map(Sin, {results[2]}), {0, 1})) : results[1];
  };
  g.check(!isNested ? run(start) : g.loop(2, start, [&](const Expr &, ValueRange state) {
    return Values{g.reshape(run(state[0]), {1, 3})};
  })[0]);
}

TEST_CASE("nested control flow") {
  GradientGraph g;
  Value xs = g.random({3, 2, 2}), weight = g.random({2, 2});
  auto runInner = [&](const Expr &outer, Value start) {
    return g.loop(2, start, [&](const Expr &inner, ValueRange state) {
      Value x = g.reshape(g.slice(xs, {outer, inner, 0}, {1, 1, 1}, {1, 1, 2}), {1, 2});
      return Values{g.map(Tanh, {g.add(g.matmul(state[0], weight), x)})};
    });
  };
  bool hasBranch = GENERATE(false, true);
  g.check(g.loop(3, g.random({1, 2}), [&](const Expr &step, ValueRange state) {
    if (!hasBranch)
      return runInner(step, state[0]);
    return g.ifElse(
        g.map(Ne, {g.dim(step), 1}), [&] { return runInner(step, state[0]); },
        [&] { return Values{g.mul(state[0], state[0])}; });
  }));
}

} // namespace
} // namespace tenon::test
