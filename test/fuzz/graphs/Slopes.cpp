// Decides where finite differences can be trusted, and takes a few of them there.
#include "test/fuzz/graphs/Slopes.h"

#include "compiler/autodiff/FiniteDifferences.h"
#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/ShapeRules.h"

namespace tenon::fuzz {
namespace {

/// In multiply-adds: a small share of the time that compiling takes.
constexpr double budget = 1e6;
/// Of a tensor's largest element. It is below the tolerance for f32.
constexpr double maxRadius = 3e-4;

bool isSharp(const Bounded &bounded) {
  double largest = 0, widest = 0;
  for (int64_t at : llvm::seq(bounded.value.getElementCount())) {
    double magnitude = getMagnitude(getNumber(bounded.value, at));
    if (!std::isfinite(magnitude))
      return false;
    largest = std::max(largest, magnitude);
    widest = std::max(widest, bounded.radius.getDouble(at));
  }
  return widest <= maxRadius * largest + getUnderflow(ElementType::F32);
}

/// Whether no output jumps as the float inputs move by as much as finite differences move them.
bool isSmoothAround(FuncOp forward, const ExpectedCall &call) {
  constexpr double reach = 0x1p-21;
  Values inputs = makeExact(call.inputs);
  for (Bounded &input : inputs)
    if (isFloat(getRealType(input.value.getElementType())))
      std::fill_n(input.radius.getMutableData<double>(), input.radius.getElementCount(), reach);
  std::optional<Prediction> moved =
      llvm::expectedToOptional(predict(forward, inputs, call.dims, {}));
  return moved && !moved->mayFault &&
         llvm::all_of(ArrayRef(moved->values).take_front(call.outputs.values.size()), isSharp);
}

/// Differences are taken in f64, where the bits of a float are other ones.
bool looksAtBits(FuncOp function) {
  return function
      .walk([](MapOp map) {
        return map.getFunction() == Function::BitCast ? mlir::WalkResult::interrupt()
                                                      : mlir::WalkResult::advance();
      })
      .wasInterrupted();
}

} // namespace

void makeGeneric(Tensors &inputs) {
  Random random(inputs.size());
  for (HostTensor &input : inputs) {
    ElementType type = input.getElementType();
    if (!isFloat(getRealType(type)))
      continue;
    HostTensor reals(getRealType(type), input.getElementCount() * (isComplex(type) ? 2 : 1),
                     input.getData(), nullptr);
    for (int64_t at : llvm::seq(reals.getElementCount()))
      reals.set(at, 4 * random.fraction() - 2);
  }
}

llvm::Expected<bool> checkSlopes(ModuleOp module, const GradientOptions &options,
                                 const ExpectedCall &forward, const ExpectedCall &backward) {
  if (looksAtBits(findFunction(module)) || backward.outputs.mayFault ||
      !llvm::all_of(backward.outputs.values, isSharp) ||
      !isSmoothAround(findFunction(module, Role::Forward), forward))
    return false;
  llvm::Expected<Objective> objective = makeObjective(module, options);
  if (!objective)
    return objective.takeError();
  llvm::Expected<FiniteDifferences> slopes = FiniteDifferences::measure(
      *objective, forward.inputs, ArrayRef(backward.inputs).drop_front(forward.inputs.size()),
      budget);
  if (!slopes)
    return slopes.takeError();
  auto verdicts = slopes->compare(
      llvm::map_to_vector(backward.outputs.values, [](const Bounded &each) { return each.value; }));
  for (auto [number, verdict] : llvm::enumerate(verdicts))
    if (!verdict.matches)
      return makeError("by finite differences, in gradient {0} {1}", number, verdict.summary);
  return true;
}

} // namespace tenon::fuzz
