// Evaluates a function before and after passes, and requires the same results.
#include "test/unit/rewrites/Differential.h"

#include "mlir/Pass/PassManager.h"

#include <cmath>

namespace tenon::test {
namespace {

using Outcome = std::optional<std::vector<Doubles>>;

/// Complex inputs become pairs once the function has been expanded.
Outcome run(FuncOp function, SmallVector<HostTensor> inputs) {
  for (auto [argument, input] : llvm::zip_equal(function.getArguments(), inputs))
    if (elementTypeOf(argument) != input.getElementType()) {
      SmallVector<int64_t> shape(input.getShape());
      shape.push_back(2);
      input = HostTensor::from(elementTypeOf(argument), shape, input.getBytes());
    }
  auto results = llvm::expectedToOptional(evaluate(function, inputs));
  if (!results)
    return std::nullopt;
  std::vector<Doubles> values;
  llvm::transform(*results, std::back_inserter(values), toDoubles);
  return values;
}

/// Sums may be reordered, so the error is measured against the largest element.
void requireClose(const Doubles &actual, const Doubles &expected) {
  REQUIRE(actual.size() == expected.size());
  double largest = 1;
  for (double value : expected)
    largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  for (auto [position, a, b] : llvm::enumerate(actual, expected))
    if (a != b && !(std::isnan(a) && std::isnan(b)) && !(std::abs(a - b) <= 1e-5 * largest))
      FAIL("element " << position << " is " << a << " but was " << b);
}

std::string print(ModuleOp module) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  module.print(stream, mlir::OpPrintingFlags().elideLargeResourceString(0).assumeVerified());
  return text;
}

} // namespace

ArrayRef<PassFactory> getGraphPasses() {
  static const PassFactory passes[] = {createExpandComplex, createSimplify,
                                       createPropagateTransposes, createSimplify};
  return passes;
}

void runPass(ModuleOp module, PassFactory create) {
  mlir::PassManager manager(module.getContext());
  manager.addPass(create());
  REQUIRE(succeeded(manager.run(module)));
}

HostTensor makeRandomTensor(ElementType type, Axes shape, std::mt19937 &random, bool withSpecials) {
  HostTensor tensor(type, shape);
  int64_t count = tensor.getElementCount() * (isComplex(type) ? 2 : 1);
  HostTensor flat(getRealType(type), count, tensor.getData(), nullptr);
  constexpr double specials[] = {0.0, -0.0, INFINITY, -INFINITY, NAN};
  for (int64_t position : llvm::seq(count)) {
    double value = (double(random() % 4096) - 2047.5) / 1000;
    if (withSpecials && isFloat(type) && random() % 8 == 0)
      value = specials[random() % std::size(specials)];
    flat.set(position, type == ElementType::Bool ? value > 0 : value);
  }
  return tensor;
}

void checkPassesKeepResults(ModuleOp module, bool withSpecials) {
  FuncOp function = *module.getOps<FuncOp>().begin();
  std::mt19937 random(5);
  std::vector<std::pair<SmallVector<HostTensor>, Outcome>> trials;
  for (int64_t size : {3, 6, 1, 0}) {
    SmallVector<HostTensor> inputs;
    for (Value argument : function.getArguments()) {
      auto shape =
          llvm::map_to_vector(shapeOf(argument), [&](auto &e) { return e.evaluateAt(size); });
      inputs.push_back(
          makeRandomTensor(elementTypeOf(argument), shape, random, withSpecials && size != 3));
    }
    trials.emplace_back(inputs, run(function, inputs));
  }
  for (PassFactory create : getGraphPasses()) {
    INFO("before " << create()->getArgument().str() << ":\n" << print(module));
    runPass(module, create);
    INFO("after:\n" << print(module));
    for (const auto &[inputs, expected] : trials) {
      Outcome actual = run(function, inputs);
      REQUIRE(actual.has_value() == expected.has_value());
      for (size_t result = 0; actual && result < actual->size(); ++result)
        requireClose((*actual)[result], (*expected)[result]);
    }
  }
}

} // namespace tenon::test
