// The gradients of convolution and pooling against finite differences.
#include "test/unit/autodiff/GradientGraph.h"

namespace tenon::test {
namespace {

using enum Function;

/// Calls `check` with every combination of a window's size, stride, dilation and padding.
void forEachWindow(llvm::function_ref<void(int64_t, int64_t, int64_t, int64_t)> check) {
  for (int64_t size : {1, 2, 3, 5})
    for (int64_t stride : {1, 2, 3})
      for (int64_t dilation : {1, 2})
        for (int64_t padding : {0, 1, 4}) {
          CAPTURE(size, stride, dilation, padding);
          check(size, stride, dilation, padding);
        }
}

TEST_CASE("convolution along one axis") {
  bool isDynamic = GENERATE(false, true);
  forEachWindow([&](int64_t size, int64_t stride, int64_t dilation, int64_t padding) {
    GradientGraph g;
    Value x = g.random({1, isDynamic ? g.dimension("length", 10) : 10, 2});
    x = g.pad(x, g.scalar(ElementType::F64, 0), {0, padding, 0}, {0, padding / 2, 0});
    g.check(g.conv(x, g.random({size, 2, 1}), stride, dilation, 1));
  });
}

TEST_CASE("convolution in groups") {
  for (auto [groups, features] : {std::pair(1, 3), {2, 6}, {4, 4}, {4, 8}})
    for (int64_t stride : {1, 2}) {
      CAPTURE(groups, features, stride);
      GradientGraph g;
      Value x = g.random({g.dimension("batch", 2), 5, 5, 4});
      g.check(g.conv(x, g.random({3, 2, 4 / groups, features}), {stride, stride}, {1, 1}, groups));
    }
}

TEST_CASE("other convolutions") {
  GradientGraph g;
  SECTION("three axes") {
    Value x = g.random({1, 4, 5, 4, 1});
    g.check(g.conv(x, g.random({2, 3, 2, 1, 2}), {3, 2, 1}, {1, 1, 2}, 1));
  }
  SECTION("complex") {
    Value x = g.random({1, 6, 2}, -1, 1, ElementType::Complex128);
    g.check(g.conv(x, g.random({3, 2, 2}, -1, 1, ElementType::Complex128), 2, 1, 1));
  }
  SECTION("a window of dynamic size") {
    Value x = g.random({1, 9, 2});
    g.check(g.conv(x, g.random({g.dimension("size", 3), 2, 2}), 2, 1, 1));
  }
  SECTION("padding that has a gradient") {
    Value x = g.random({1, 4, 2});
    x = g.pad(x, g.random({}), {0, 1, 0}, {0, 1, 0});
    g.check(g.conv(x, g.random({3, 2, 2}), 1, 1, 1));
  }
  SECTION("padding of the batch and the channels") {
    Value x = g.pad(g.random({1, 4, 2}), g.scalar(ElementType::F64, 1), {1, 1, 1}, {0, 0, 1});
    g.check(g.conv(x, g.random({3, 4, 2}), 2, 1, 1));
  }
  SECTION("a stride far beyond the input") {
    Value x = g.random({1, 4, 2}), pooled = g.pool(Max, x, {1, 3, 1}, {1, 1 << 30, 1}, {1, 1, 1});
    g.check({g.conv(x, g.random({3, 2, 2}), 1 << 30, 1, 1), pooled});
  }
  SECTION("an empty batch") {
    Value x = g.random({g.dimension("batch", 0), 4, 2});
    CHECK(g.getGradients(g.conv(x, g.random({1, 2, 1}), 2, 1, 1))[1] == Doubles{0, 0});
  }
}

TEST_CASE("pooling along one axis") {
  bool isDynamic = GENERATE(false, true);
  forEachWindow([&](int64_t size, int64_t stride, int64_t dilation, int64_t padding) {
    GradientGraph g;
    Value x = g.random({isDynamic ? g.dimension("length", 10) : 10});
    x = g.pad(x, g.scalar(ElementType::F64, 0.25), Expr(padding), Expr(padding / 2));
    SmallVector<Value> results;
    for (Function function : {Add, Mul, Min, Max})
      results.push_back(g.pool(function, x, size, stride, dilation));
    g.check(results);
  });
}

TEST_CASE("pooling along several axes") {
  for (Function function : {Add, Mul, Min, Max})
    for (int64_t size : {2, 3, 10}) {
      CAPTURE(getInfo(function).name.str(), size);
      GradientGraph g;
      Value x = g.random({size + 2, size + 3, 2}, 0.5, 1.5);
      g.check(g.pool(function, x, {size, size, 1}, {2, size == 2 ? 3 : 1, 1}, {1, 1, 1}));
    }
}

TEST_CASE("pooling after a relu that something else uses too") {
  GradientGraph g;
  Value rectified = g.map(Max, {g.random({12}, -2, 1), 0});
  Value padded = g.pad(rectified, g.scalar(ElementType::F64, -INFINITY), Expr(1), Expr(1));
  g.check({g.pool(Max, padded, 3, 2, 1), g.pool(Min, rectified, 2, 1, 1), rectified});
}

} // namespace
} // namespace tenon::test
