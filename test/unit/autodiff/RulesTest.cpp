// The rule of each op and function against finite differences, and at kinks against PyTorch's
// values.
#include "compiler/autodiff/rules/Rules.h"
#include "test/unit/autodiff/GradientGraph.h"

namespace tenon::test {
namespace {

using enum Function;
using enum ElementType;
using autodiff::Derivative;
using Gradients = std::vector<Doubles>;

TEST_CASE("every op has a rule or is declared to have no gradient") {
  TestContext context;
  ArrayRef<mlir::RegisteredOperationName> ops = context.getRegisteredOperationsByDialect("tenon");
  REQUIRE(ops.size() > 20);
  for (mlir::RegisteredOperationName op : ops) {
    INFO(op.getStringRef().str() << " needs a row in compiler/autodiff/rules");
    CHECK(autodiff::findRule(op));
  }
}

TEST_CASE("every function has a derivative, unless it never gives floats") {
  for (const FunctionInfo &info : getAllFunctions()) {
    INFO(info.name.str() << " needs a row in compiler/autodiff/rules/Elementwise.cpp");
    bool givesFloats = (info.accepts(F64) || info.accepts(Complex128)) &&
                       info.result != FunctionInfo::Bool && info.function != BitCast;
    CHECK(autodiff::getDerivative(info.function) != Derivative::Undeclared);
    CHECK((autodiff::getDerivative(info.function) != Derivative::None) == givesFloats);
  }
}

TEST_CASE("elementwise functions") {
  for (const FunctionInfo &info : getAllFunctions())
    for (ElementType type : {F64, Complex128}) {
      if (!info.accepts(type) || autodiff::getDerivative(info.function) == Derivative::None)
        continue;
      INFO(info.name.str() << " on " << getName(type).str());
      bool isPositive = type == F64 && llvm::is_contained({Sqrt, Log, Pow}, info.function);
      double low = info.function == Acosh ? 1.1 : isPositive ? 0.1 : -0.9;
      GradientGraph g;
      SmallVector<GraphBuilder::Operand> operands;
      if (info.function == Select)
        operands.push_back(g.map(Gt, {g.random({12}), 0}));
      while (operands.size() < info.operandCount)
        operands.push_back(g.random({12}, low, low + 1.8, type));
      g.check(g.map(info.function, operands));
    }
}

TEST_CASE("a gradient has its operand's type") {
  for (ElementType from : {F16, BF16, F32, F64, Complex64, Complex128})
    for (ElementType to : {F32, F64, Complex128}) {
      GradientGraph g;
      Value x = g.random({3}, -1, 1, from), y = g.random({3}, -1, 1, to);
      g.check({g.mul(x, y), g.cast(x, to), g.concat({x, y}, 0)});
    }
}

TEST_CASE("complex gradients are dL/dz-bar, or twice that for PyTorch") {
  for (double scale : {1, 2}) {
    GradientGraph g;
    g.options.usesTorchScale = scale == 2;
    Value z = g.given({1}, {3}, Complex128);
    Value length = g.map(Abs, {g.add(z, g.map(Complex, {g.scalar(F64, 0), 4}))});
    CHECK(g.getGradients(g.mul(length, length)) == Gradients{{3 * scale, 4 * scale}});
  }
  GradientGraph g;
  Value x = g.given({1}, {5}), z = g.given({1}, {7}, Complex128);
  CHECK(g.getGradients(g.concat({x, z}, 0)) == Gradients{{2}, {1, 1}});
}

TEST_CASE("complex functions on the real axis") {
  GradientGraph g;
  Value z = g.given({2}, {0.5, 2}, Complex128), w = g.given({2}, {3, 0.25}, Complex128);
  g.check({g.div(z, w), g.map(Exp, {z}), g.map(Sqrt, {z}), g.map(Sin, {z}), g.map(Pow, {z, w})});
}

TEST_CASE("ties follow PyTorch") {
  GradientGraph g;
  Value x = g.given({3}, {-1, 0, 1});
  SECTION("maximum halves them") {
    Value y = g.given({3}, {0, 0, 0});
    CHECK(g.getGradients(g.map(Max, {x, y})) == Gradients{{0, 0.5, 1}, {1, 0.5, 0}});
  }
  SECTION("minimum halves them, against a constant too") {
    CHECK(g.getGradients(g.map(Min, {x, 0})) == Gradients{{1, 0.5, 0}});
  }
  SECTION("relu drops them") { CHECK(g.getGradients(g.bound(Max, x, 0)) == Gradients{{0, 0, 1}}); }
  SECTION("clamp drops them") {
    CHECK(g.getGradients(g.bound(Min, g.bound(Max, x, -1), 1)) == Gradients{{0, 1, 0}});
  }
  SECTION("ops that differ only in the rule keep their own") {
    Value relu = g.bound(Max, x, 0);
    CHECK(g.getGradients(g.add(relu, g.mul(g.map(Max, {x, 0}), 2))) == Gradients{{0, 1, 3}});
  }
  SECTION("a relu drops what a maximum has halved") {
    CHECK(g.getGradients(g.bound(Max, g.map(Max, {x, 0}), 0)) == Gradients{{0, 0, 1}});
  }
  SECTION("the location has no say") {
    g.setLocation(getNodeLocation(&g.context, "node", "Relu"));
    CHECK(g.getGradients(g.map(Max, {x, 0})) == Gradients{{0, 0.5, 1}});
  }
  SECTION("abs is flat") { CHECK(g.getGradients(g.map(Abs, {x})) == Gradients{{-1, 0, 1}}); }
  SECTION("amax shares them") {
    CHECK(g.getGradients(g.reduce(Max, g.mul(x, x), 0)) == Gradients{{-1, 0, 1}});
  }
  SECTION("a pool picks the first") {
    CHECK(g.getGradients(g.pool(Max, g.mul(x, x), 3, 1, 1)) == Gradients{{-2, 0, 0}});
  }
  SECTION("a large pool picks the first") {
    Value spread = g.pad(g.mul(x, x), g.scalar(F64, 0), Expr(50), Expr(47));
    CHECK(g.getGradients(g.pool(Max, spread, 100, 1, 1)) == Gradients{{-2, 0, 0}});
  }
  SECTION("a scatter shares them") {
    Value updates = g.given({3}, {1, 1, 1});
    CHECK(g.getGradients(g.scatter(Max, x, updates, g.tensor(I64, {3}, {0, 0, 2}), -1)) ==
          Gradients{{0, 1, 0.5}, {0.5, 0.5, 0.5}});
  }
}

TEST_CASE("clamps, with bounds in either order") {
  GradientGraph g;
  Value raised = g.map(Max, {g.random({20}), -0.3});
  g.check({g.map(Min, {raised, 0.4}), g.map(Min, {raised, -0.5}), raised});
}

TEST_CASE("singular points have PyTorch's finite gradients") {
  GradientGraph g;
  Value x = g.given({2}, {0, 0}), y = g.given({2}, {0, 2});
  SECTION("pow") { CHECK(g.getGradients(g.map(Pow, {x, y})) == Gradients{{0, 0}, {0, 0}}); }
  SECTION("hypot") { CHECK(g.getGradients(g.map(Hypot, {x, y})) == Gradients{{0, 0}, {0, 1}}); }
  SECTION("atan2") { CHECK(g.getGradients(g.map(Atan2, {x, y})) == Gradients{{0, 0.5}, {0, 0}}); }
}

TEST_CASE("staircases are flat, at their steps too") {
  GradientGraph g;
  Value x = g.given({3}, {0, 1, 0.5});
  g.check({g.map(Sign, {x}), g.map(Floor, {x}), x});
}

TEST_CASE("a product with no, one and two zeros") {
  GradientGraph g;
  Value x = g.given({3, 3}, {2, 3, 4, 2, 0, 4, 0, 3, 0});
  CHECK(g.getGradients(g.reduce(Mul, x, 1)) == Gradients{{12, 8, 6, 0, 8, 0, 0, 0, 0}});
}

TEST_CASE("products with zeros have slopes in their gradients") {
  GradientGraph g;
  g.check(g.reduce(Mul, g.given({4, 3}, {2, 3, 4, 2, 0, 4, 0, 3, 0, 0, 0, 0}), 1));
}

TEST_CASE("surrogates") {
  GradientGraph g;
  Value x = g.given({2}, {0.25, 1.75});
  SECTION("stop a gradient") {
    CHECK(g.getGradients(g.mul(x, g.detach(x))) == Gradients{{0.25, 1.75}});
  }
  SECTION("leave zeros for what reaches the outputs in no other way") {
    g.options.targets = {"input_0"};
    CHECK(g.getGradients(g.detach(x)) == Gradients{{0, 0}});
  }
  SECTION("pass a gradient straight through") {
    Value rounded = g.map(Surrogate, {g.map(Round, {x}), x});
    CHECK(g.getGradients(g.mul(rounded, rounded)) == Gradients{{0, 4}});
  }
  SECTION("agree with finite differences, in each iteration of a loop") {
    g.check(g.loop(3, x, [&](const Expr &, ValueRange carried) {
      Value wave = g.map(Sin, {g.mul(carried[0], g.detach(x))});
      return SmallVector{g.mul(g.map(Surrogate, {g.map(Exp, {wave}), wave}), x)};
    }));
  }
  SECTION("on the shift of a softmax") {
    Value powers = g.map(Exp, {g.sub(x, g.detach(g.reduce(Max, x, 0)))});
    g.check(g.div(powers, g.reduce(Add, powers, 0)));
  }
}

TEST_CASE("views and joins") {
  GradientGraph g;
  Expr n = g.dimension("n", 5);
  Value x = g.random({n, 6, 4});
  SECTION("reshape and transpose") { g.check(g.transpose(g.reshape(x, {n * 2, 3, 4}), {2, 0, 1})); }
  SECTION("broadcast") { g.check(g.broadcast(g.random({6, 1}), {n, 6, 4})); }
  SECTION("concat") { g.check(g.concat({x, g.random({2, 6, 4}), g.random({0, 6, 4}), x}, 0)); }
  SECTION("split") { g.check(g.split(x, 1, {1, 3, 2})); }
  SECTION("pad") { g.check(g.pad(x, g.random({}), {1, 0, -1}, {n, 2, 1})); }
  SECTION("slices with gaps, overlaps and repeats") {
    g.check({g.sliceAxis(x, 1, 1, 2), g.sliceAxis(x, 1, 4, 1), g.sliceAxis(x, 1, 2, 3),
             g.sliceAxis(x, 1, 1, 2), g.sliceAxis(x, 0, n - 1, 1), g.sliceAxis(x, 0, 1, n - 1), x});
  }
  SECTION("slices that interleave") {
    g.check({g.sliceAxis(x, 1, 0, 2, 3), g.sliceAxis(x, 1, 5, 2, -3), g.sliceAxis(x, 2, 1, 2, 2)});
  }
  SECTION("a slice with steps on every axis") {
    g.check(g.slice(x, {n - 1, 1, 0}, {-2, 4, 3}, {ceilDiv(n, 2), 2, 2}));
  }
}

TEST_CASE("an axis that only run-time sizes show to be broadcast") {
  for (auto [first, second] : {std::pair(3, 3), {1, 3}, {3, 1}, {1, 1}, {1, 0}}) {
    GradientGraph g;
    Value x = g.random({g.dimension("a", first), 2}), y = g.random({g.dimension("b", second), 1});
    g.check(g.mul(x, y));
  }
}

TEST_CASE("reductions and normalizations") {
  GradientGraph g;
  Value x = g.random({3, g.dimension("n", 4), 2});
  SmallVector<Value> results;
  for (Function function : {Add, Mul, Min, Max})
    results.append({g.reduce(function, x, 1), g.reduce(function, x, {0, 2})});
  for (bool flag : {false, true})
    results.append({g.softmax(x, 1, flag), g.normalize(x, {0, 1}, 0.1, flag)});
  g.check(results);
}

TEST_CASE("a complex product") {
  GradientGraph g;
  g.check(g.reduce(Mul, g.random({2, 3}, -1, 1, Complex128), 1));
}

TEST_CASE("matmul") {
  using Shapes = std::pair<Shape, Shape>;
  Expr n = Expr::symbol("n");
  for (const auto &[left, right] :
       {Shapes{{3, 4}, {4, 2}}, Shapes{{n, 3, 4}, {4, 2}}, Shapes{{3, 4}, {n, 4, 2}},
        Shapes{{n, 1, 3, 4}, {1, 3, 4, 2}}, Shapes{{4}, {n, 4, 2}}, Shapes{{n, 4}, {4}},
        Shapes{{3, 0}, {0, 2}}})
    for (ElementType type : {F64, Complex128})
      for (int transposed : {0, 1, 2}) {
        CAPTURE(toString(left), toString(right), transposed);
        GradientGraph g;
        g.dimension("n", 2);
        auto make = [&](Shape shape, bool isTransposed) {
          if (!isTransposed || shape.size() < 2)
            return g.random(shape, -1, 1, type);
          std::swap(shape.back(), shape.end()[-2]);
          return g.moveAxis(g.random(shape, -1, 1, type), -1, -2);
        };
        Value lhs = make(left, transposed == 1);
        g.check(g.matmul(lhs, make(right, transposed == 2)));
      }
}

TEST_CASE("gather and scatter with repeated and negative indices") {
  GradientGraph g;
  Value x = g.random({4, 3}), rows = g.given({5, 1}, {2, 0, 2, -2, -1}, I64);
  SECTION("take") { g.check(g.take(x, rows, 0)); }
  SECTION("one element of each row") {
    g.check(g.gather(x, g.given({4, 1}, {2, -3, 1, -1}, I32), {0, -1}, {4, 1}));
  }
  SECTION("scatter") {
    Value updates = g.random({5, 2});
    SmallVector<Value> results{g.scatter(std::nullopt, x, updates, rows, {-1, 1})};
    for (Function function : {Add, Mul, Min, Max})
      results.push_back(g.scatter(function, x, updates, rows, {-1, 1}));
    g.check(results);
  }
  SECTION("a scattered product with zeros") {
    g.check(g.scatter(Mul, x, g.given({5, 2}, {0, 0, 2, 0, 3, 0, 4, 5, 6, 7}), rows, {-1, 1}));
  }
}

} // namespace
} // namespace tenon::test
