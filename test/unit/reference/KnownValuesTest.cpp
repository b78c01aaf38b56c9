// Arithmetic on shapes, followed at compile time, agrees with the evaluator at every size.
#include "compiler/reference/KnownValues.h"
#include "compiler/reference/Kernels.h"
#include "test/unit/TestGraph.h"

#include <random>

using namespace tenon;
using namespace tenon::test;
using enum ElementType;

namespace {

struct Graph : TestGraph {
  std::string exprs(Value value) {
    std::optional<Shape> values = known.getExprs(value);
    return values ? toString(*values) : "unknown";
  }

  Expr n = Expr::symbol("n");
  Value x = input(F32, {n});
  Shape premises;
  KnownValues known{[this](Operation *, const reference::Premise &premise) {
    llvm::append_range(premises, premise.getConditions());
  }};
};

} // namespace

TEST_CASE_METHOD(Graph, "Shapes are followed through views, joins and reductions") {
  Value shape = dims({n, 3, 4}, 3);
  CHECK(exprs(concat({take(shape, dims({-1, 0}, 2), 0), iota({2}, 0)}, 0)) == "[4, n, 0, 1]");
  CHECK(exprs(pad(sliceAxis(shape, 0, 1, 2, -1), dim(n + 1), {1}, {0})) == "[n + 1, 3, n]");
  CHECK(exprs(div(reduce(Function::Mul, shape, 0), 6)) == "[2*n]");
  CHECK(exprs(select(map(Function::Eq, {shape, -1}), 1, shape)) == "[n, 3, 4]");
  CHECK(exprs(map(Function::Lt, {dim(n), dim(INT64_MAX)})) == "[1]");
  CHECK(exprs(cast(reduce(Function::Add, x, 0), I64)) == "unknown");
}

TEST_CASE_METHOD(Graph, "Sizes are followed through floats only where that is exact") {
  Value real = cast(dim(n), F32);
  CHECK(exprs(cast(map(Function::Floor, {mul(real, 2)}), I64)) == "[2*n]");
  CHECK(exprs(cast(map(Function::Ceil, {div(real, 3)}), I64)) == "[floordiv(n + 2, 3)]");
  CHECK(exprs(cast(mul(real, 0.1), I64)) == "unknown");
  CHECK(exprs(cast(mul(div(real, 49), 49), I64)) == "unknown");
  CHECK(exprs(cast(cast(dim(n), F16), I64)) == "unknown");
  CHECK(exprs(cast(dim(n), I8)) == "unknown");
}

TEST_CASE_METHOD(Graph, "An expression that holds only for some sizes says for which") {
  auto holdsAt = [&](int64_t size) {
    return llvm::all_of(premises, [&](const Expr &room) { return room.evaluateAt(size) >= 0; });
  };
  auto check = [&](Value value, StringRef expected, int64_t good, int64_t bad) {
    premises.clear();
    CHECK(exprs(value) == expected);
    CHECK(holdsAt(good));
    CHECK_FALSE(holdsAt(bad));
  };
  Value doubled = cast(mul(cast(dim(n), F32), 2), I64), narrow = mul(cast(dim(n), I32), 3);
  Value cancelled = div(dim(n * 5), dim(n));
  CHECK_FALSE(KnownValues().getExprs(doubled));
  CHECK_FALSE(KnownValues().getExprs(narrow));
  CHECK(KnownValues().getExprs(cancelled) == Shape{min(n, 1) * 5});
  check(doubled, "[2*n]", 1 << 24, (1 << 24) + 1);
  check(narrow, "[3*n]", INT32_MAX / 3, INT32_MAX / 3 + 1);
  check(cancelled, "[5]", 1, 0);
}

TEST_CASE_METHOD(Graph, "What is computed from the numbers in a shape is constant") {
  Value width = take(dims({n, 16}, 2), dim(1), 0);
  std::optional<HostTensor> root = known.getConstant(map(Function::Sqrt, {cast(width, F32)}));
  REQUIRE(root);
  CHECK(root->getDouble(0) == 4);
  CHECK_FALSE(known.getConstant(dim(n)));
  CHECK_FALSE(known.getConstant(take(dims({1, 2}, 2), dim(2), 0)));
}

TEST_CASE_METHOD(Graph, "Values are followed through scatters, decided branches and short loops") {
  CHECK(exprs(scatter(std::nullopt, dims({1, 2}, 2), dims(n, 1), dims({-1}, 1), -1)) == "[1, n]");
  auto choose = [&](Value condition) {
    return ifElse(
        condition, [&] { return SmallVector<Value>{dim(n)}; },
        [&] { return SmallVector<Value>{dim(7)}; })[0];
  };
  CHECK(exprs(choose(map(Function::Ge, {dim(n), 0}))) == "[n]");
  CHECK(exprs(choose(reduce(Function::Max, x, 0))) == "unknown");
  auto sumTo = [&](const Expr &count) {
    return loop(count, dim(0), [&](const Expr &step, ValueRange sums) {
      return SmallVector<Value>{add(sums[0], dim(step))};
    })[0];
  };
  CHECK(exprs(sumTo(5)) == "[10]");
  CHECK(exprs(sumTo(n)) == "unknown");
}

TEST_CASE_METHOD(Graph, "A deep graph does not exhaust the stack") {
  Value one = dim(1), symbolic = dim(n), number = one;
  for (int step = 0; step < 30000; ++step)
    std::tie(symbolic, number) = std::pair(add(symbolic, one), add(number, one));
  CHECK(exprs(symbolic) == "[n + 30000]");
  CHECK(exprs(number) == "[30001]");
}

TEST_CASE("Random arithmetic on a size has the value that it has at run time") {
  using enum Function;
  std::mt19937 random(11);
  int followed = 0;
  for (int trial = 0; trial < 600; ++trial) {
    Graph graph;
    SmallVector<Value> pool{graph.dim(graph.n)};
    for (int step = 0; step < 4; ++step) {
      Function functions[] = {Add, Sub, Mul, Div, Rem, Mod, Min, Max,   Neg,  Abs,  Sign, Not,
                              And, Xor, Eq,  Ne,  Lt,  Le,  Gt,  Floor, Ceil, Cast, Cast, Select};
      const FunctionInfo &info = getInfo(functions[random() % std::size(functions)]);
      Value last = pool.back(), other = pool[random() % pool.size()];
      double number = (double(random() % 17) - 6) / (isFloat(elementTypeOf(last)) ? 2 : 1);
      SmallVector<GraphBuilder::Operand> operands{last, other, number};
      if (info.function == Select)
        operands[0] = graph.convert(last, Bool);
      else if (random() % 2 || llvm::is_contained({Div, Rem, Mod}, info.function))
        operands[1] = number;
      if (info.function == Cast)
        pool.push_back(graph.cast(last, std::array{F32, F32, I32, U64, Bool}[random() % 5]));
      else if (info.accepts(elementTypeOf(last)))
        pool.push_back(graph.map(info.function, ArrayRef(operands).take_front(info.operandCount)));
    }
    Value result = graph.convert(pool.back(), I64);
    std::optional<Shape> exprs = graph.takeError() ? std::nullopt : graph.known.getExprs(result);
    if (!exprs)
      continue;
    ++followed;
    for (int64_t size : {0, 1, 2, 3, 5, 8, 49}) {
      INFO("trial " << trial << ": " << toString(*exprs) << " at " << size);
      REQUIRE(llvm::cantFail(reference::resolve(*exprs, {{"n", size}}))[0] ==
              graph.run(result, HostTensor(F32, size)).getInteger(0));
    }
  }
  CHECK(followed > 400);
}
