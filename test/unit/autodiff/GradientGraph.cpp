// Runs @forward and @backward one after the other, as a caller would.
#include "test/unit/autodiff/GradientGraph.h"

#include "compiler/autodiff/Derivatives.h"
#include "compiler/autodiff/FiniteDifferences.h"

namespace tenon::test {

template <typename T>
static T succeed(llvm::Expected<T> result) {
  REQUIRE(llvm::toString(result.takeError()) == "");
  return std::move(*result);
}

Expr GradientGraph::dimension(StringRef name, int64_t value) {
  dimValues[name] = value;
  return Expr::symbol(name);
}

HostTensor GradientGraph::makeRandom(ElementType type, Axes shape, double low, double high) {
  HostTensor tensor(type, shape);
  HostTensor reals(getRealType(type), tensor.getElementCount() * (isComplex(type) ? 2 : 1),
                   tensor.getData(), nullptr);
  for (int64_t position : llvm::seq(reals.getElementCount()))
    reals.set(position, low + (high - low) * double(engine()) * 0x1p-32);
  return tensor;
}

Value GradientGraph::random(ShapeRef shape, double low, double high, ElementType type) {
  auto extents = llvm::map_to_vector(shape, [&](const Expr &extent) {
    return extent.isConstant() ? extent.getConstantTerm() : dimValues.at(extent.getAtom()->name);
  });
  inputs.push_back(makeRandom(type, extents, low, high));
  return input(type, shape);
}

Value GradientGraph::given(Axes shape, const Doubles &values, ElementType type) {
  inputs.push_back(makeTensor(type, shape, values));
  return input(type, toShape(shape));
}

Tensors GradientGraph::runBothPasses(Tensors &cotangents, bool usesOnes) {
  mlir::OwningOpRef<ModuleOp> copy = module->clone();
  Gradient layout = succeed(differentiate(*copy, options));
  REQUIRE(succeeded(mlir::verify(*copy)));
  Tensors outputs = succeed(evaluate(copy->lookupSymbol<FuncOp>("forward"), inputs));
  if (cotangents.empty())
    for (int32_t source : layout.sources)
      cotangents.push_back(makeRandom(outputs[source].getElementType(), outputs[source].getShape(),
                                      usesOnes ? 1 : -1, 1));
  Tensors arguments = inputs;
  arguments.append(cotangents);
  auto backward = copy->lookupSymbol<FuncOp>("backward");
  for (const HostTensor &saved : llvm::drop_begin(outputs, function.getNumResults())) {
    // One that has a size comes back at the start of a vector with room for its largest shape.
    auto shape = getStaticShape(shapeOf(backward.getArgument(arguments.size())));
    HostTensor &room =
        arguments.emplace_back(saved.getElementType(), shape ? Axes(*shape) : saved.getShape());
    llvm::copy(saved.getBytes(), room.getMutableData());
  }
  Tensors gradients = succeed(evaluate(backward, arguments));
  for (auto [gradient, target] : llvm::zip_equal(gradients, layout.targets)) {
    REQUIRE(gradient.getElementType() == inputs[target].getElementType());
    REQUIRE(gradient.getShape() == inputs[target].getShape());
    gradient =
        HostTensor::from(gradient.getElementType(), gradient.getShape(), gradient.getBytes());
  }
  return gradients;
}

Tensors GradientGraph::checkOneOrder() {
  Tensors cotangents;
  std::optional<FiniteDifferences> slopes;
  for (bool optimize : {false, true}) {
    CAPTURE(optimize);
    options.optimize = optimize;
    Tensors gradients = runBothPasses(cotangents, /*usesOnes=*/false);
    if (!slopes)
      slopes = succeed(FiniteDifferences::measure(succeed(makeObjective(*module, options)), inputs,
                                                  cotangents, 1e12));
    for (auto [position, verdict] : llvm::enumerate(slopes->compare(gradients))) {
      INFO("gradient " << position << ": " << verdict.summary);
      CHECK(verdict.matches);
    }
  }
  return cotangents;
}

void GradientGraph::check(ValueRange results) {
  finish(results);
  for (int order = 1; order <= highestOrder; ++order) {
    CAPTURE(order);
    if (order > 1) {
      REQUIRE(llvm::toString(turnIntoBackwardPass(*module, options)) == "");
      REQUIRE(succeeded(mlir::verify(*module)));
      options = getNextOrder(options);
    }
    inputs.append(checkOneOrder());
  }
}

std::vector<Doubles> GradientGraph::getGradients(ValueRange results) {
  finish(results);
  Tensors cotangents;
  std::vector<Doubles> values;
  llvm::transform(runBothPasses(cotangents, /*usesOnes=*/true), std::back_inserter(values),
                  toDoubles);
  return values;
}

} // namespace tenon::test
