// The minimum cut, the finite-difference oracle, and graphs of great depth.
#include "compiler/autodiff/FiniteDifferences.h"
#include "compiler/autodiff/MinimumCut.h"
#include "test/unit/autodiff/GradientGraph.h"

namespace tenon::test {
namespace {

using autodiff::MinimumCut;

TEST_CASE("a minimum cut is as cheap as the best of all subsets") {
  constexpr unsigned size = 9;
  std::mt19937 random(GENERATE(range(0U, 100U)));
  MinimumCut cut;
  std::vector<int64_t> costs;
  std::vector<unsigned> predecessors(size);
  for (unsigned node : llvm::seq(size)) {
    cut.addNode(costs.emplace_back(1 + random() % 6));
    for (unsigned earlier : llvm::seq(node))
      if (random() % 3 == 0) {
        cut.addEdge(earlier, node);
        predecessors[node] |= 1U << earlier;
      }
    if (node < 3)
      cut.markSource(node);
    if (node >= size - 3)
      cut.markSink(node);
  }
  auto getCost = [&](unsigned chosen) {
    unsigned reached = 0;
    int64_t cost = 0;
    for (unsigned node : llvm::seq(size))
      if (chosen >> node & 1)
        cost += costs[node];
      else if (node < 3 || (predecessors[node] & reached))
        reached |= 1U << node;
    return reached >> (size - 3) ? INT64_MAX : cost;
  };
  int64_t best = INT64_MAX;
  for (unsigned subset : llvm::seq(1U << size))
    best = std::min(best, getCost(subset));
  unsigned chosen = 0;
  for (unsigned node : cut.solve())
    chosen |= 1U << node;
  CHECK(getCost(chosen) == best);
}

TEST_CASE("finite differences refuse a wrong gradient") {
  TestGraph g;
  Value x = g.input(ElementType::F32, {3});
  g.finish(g.mul(x, x));
  auto vector = [](const Doubles &values) { return makeTensor(ElementType::F32, {3}, values); };
  Objective objective = llvm::cantFail(makeObjective(*g.module, {.targets = {"*"}}));
  // With no budget there is only the slope in a random direction.
  double budget = GENERATE(0., 1e9);
  FiniteDifferences slopes = llvm::cantFail(
      FiniteDifferences::measure(objective, vector({1, 2, 3}), vector({1, 1, -1}), budget));
  CHECK(slopes.compare(vector({2, 4, -6}))[0].matches);
  CHECK_FALSE(slopes.compare(vector({2, 4.02, -6}))[0].matches);
  CHECK_FALSE(slopes.compare(vector({2, NAN, -6}))[0].matches);
  CHECK_FALSE(slopes.compare(vector({0, 0, 0}))[0].matches);
}

TEST_CASE("depth is limited by memory alone") {
  GradientGraph g;
  g.options.optimize = false;
  Value weight = g.given({1, 1}, {1}), x = g.matmul(weight, weight);
  for (int layer = 0; layer < 20000; ++layer)
    x = g.map(Function::Abs, {x});
  CHECK(g.getGradients(x)[0] == Doubles{2});
}

} // namespace
} // namespace tenon::test
