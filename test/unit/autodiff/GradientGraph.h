// A graph whose gradients with respect to all its inputs are derived, and run by the evaluator.
#pragma once

#include "compiler/autodiff/Differentiate.h"
#include "test/unit/TestGraph.h"

#include <random>

namespace tenon::test {

using Tensors = SmallVector<HostTensor>;

class GradientGraph : public TestGraph {
public:
  /// The value that a dimension has when the graph is run.
  Expr dimension(StringRef name, int64_t value);
  /// An input of seeded random numbers in [low, high).
  Value random(ShapeRef shape, double low = -1, double high = 1,
               ElementType type = ElementType::F64);
  Value given(Axes shape, const Doubles &values, ElementType type = ElementType::F64);

  /// Against finite differences at every element, with and without rewrites. Then the same for the
  /// backward pass as a model, up to `highestOrder`.
  void check(ValueRange results);
  /// The gradient of each input, for cotangents of ones.
  std::vector<Doubles> getGradients(ValueRange results);

  GradientOptions options{.targets = {"*"}};
  int highestOrder = 2;

private:
  HostTensor makeRandom(ElementType type, Axes shape, double low, double high);
  /// Gives the cotangents that it used.
  Tensors checkOneOrder();
  /// Fills in `cotangents` if it is empty.
  Tensors runBothPasses(Tensors &cotangents, bool usesOnes);

  DimValues dimValues;
  Tensors inputs;
  std::mt19937 engine{1}; // NOLINT(cert-msc51-cpp): tests are reproducible
};

} // namespace tenon::test
