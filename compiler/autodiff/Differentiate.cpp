// The steps of differentiation. A copy of the model gets its loss and parameters and is simplified;
// the sweep extends it to a joint function of inputs and cotangents; that is simplified and split.
#include "compiler/autodiff/Differentiate.h"

#include "compiler/autodiff/Losses.h"
#include "compiler/autodiff/Ports.h"
#include "compiler/autodiff/Preparation.h"
#include "compiler/autodiff/Split.h"
#include "compiler/autodiff/Sweep.h"
#include "compiler/autodiff/Targets.h"
#include "compiler/autodiff/rules/Rules.h"
#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/Constants.h"
#include "compiler/dialect/ScheduleOps.h"
#include "compiler/dialect/Seed.h"
#include "compiler/transforms/EqualOps.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/layout/SharedPanels.h"
#include "compiler/transforms/narrow/PackedWeights.h"

#include "mlir/Pass/PassManager.h"

namespace tenon {
namespace autodiff {
namespace {

/// Holds the objective in a module of its own, where passes leave the model alone.
class Workshop {
public:
  Workshop(ModuleOp model, FuncOp objective, bool optimize)
      : module(ModuleOp::create(model.getLoc())), objective(objective) {
    module->getOperation()->setDiscardableAttrs(model->getDiscardableAttrDictionary());
    auto builder = mlir::OpBuilder::atBlockEnd(module->getBody());
    // Simplifying frees the weights that its module does not mention.
    model.walk([&](ConstantOp constant) { builder.clone(*constant); });
    builder.insert(objective);
    // So that rewrites leave alone the weights that the passes will share.
    objective->setAttr(roleAttribute, builder.getAttr<RoleAttr>(Role::Backward));
    // The rewrites expect complex values to have been expanded. That has to wait: the expansions
    // treat the real axis as a special case, and their own derivatives are wrong there.
    bool hasComplexValues = false;
    objective.walk([&](Operation *op) {
      for (Value operand : op->getOperands())
        hasComplexValues |= isComplex(elementTypeOf(operand));
    });
    rewrites = optimize && !hasComplexValues;
  }

  LogicalResult simplify(bool choosesLayout) {
    if (!rewrites) {
      mergeEqualOps(objective);
      return success();
    }
    mlir::PassManager passes(module->getContext());
    passes.enableVerifier(false);
    passes.addPass(createSimplify());
    if (choosesLayout) {
      passes.addPass(createRecoverAttention());
      passes.addPass(createPropagateTransposes());
      passes.addPass(createSimplify());
    }
    return passes.run(*module);
  }

  /// The gradient of attention gives sizes usual values of their own.
  mlir::Attribute getTypical() { return module.get()->getAttr(typicalAttribute); }

private:
  mlir::OwningOpRef<ModuleOp> module;
  FuncOp objective;
  bool rewrites;
};

/// Converts between gradients as users see them and the sweep's adjoints.
Value conjugateAndScale(GraphBuilder &graph, Value z, double scale) {
  if (!isComplex(elementTypeOf(z)))
    return z;
  Value real = graph.mul(graph.map(Function::Real, {z}), scale);
  return graph.map(Function::Complex, {real, graph.mul(graph.map(Function::Imag, {z}), -scale)});
}

void writeGradient(FuncOp forward, const Gradient &gradient) {
  mlir::Builder builder(forward);
  forward->setAttr(gradientAttribute,
                   builder.getAttr<GradientAttr>(builder.getDenseI32ArrayAttr(gradient.targets),
                                                 builder.getDenseI32ArrayAttr(gradient.sources),
                                                 gradient.hasLoss, gradient.usesTorchScale));
  SmallVector<mlir::DictionaryAttr> arguments;
  forward.getAllArgAttrs(arguments);
  for (auto [attributes, parameter] : llvm::zip(llvm::MutableArrayRef(arguments)
                                                    .drop_back(findSeed(forward) ? 1 : 0)
                                                    .take_back(gradient.parameters.size()),
                                                gradient.parameters)) {
    mlir::NamedAttrList list(attributes);
    list.set(initialAttribute, createElements(forward.getContext(), parameter));
    attributes = list.getDictionary(forward.getContext());
  }
  forward.setAllArgAttrs(arguments);
}

/// Moves the seed behind the loss target and the parameters, so that the arguments have the
/// positions that callers know them by.
void moveSeedLast(FuncOp function, mlir::BlockArgument seed, Gradient &gradient) {
  unsigned position = seed.getArgNumber();
  mlir::DictionaryAttr attributes = function.getArgAttrDict(position);
  std::ignore = function.insertArgument(function.getNumArguments(), seed.getType(), attributes,
                                        seed.getLoc());
  seed.replaceAllUsesWith(function.getArguments().back());
  std::ignore = function.eraseArgument(position);
  for (int32_t &target : gradient.targets)
    target -= target > int32_t(position);
}

SmallVector<Value> getTargets(FuncOp function, const Gradient &gradient) {
  return llvm::map_to_vector(
      gradient.targets, [&](int32_t position) -> Value { return function.getArgument(position); });
}

/// Adds the cotangents to the arguments of `function`, and the gradients to its results.
llvm::Error derive(FuncOp function, const Gradient &gradient) {
  Operation *terminator = function.front().getTerminator();
  mlir::OpBuilder builder(terminator);
  GraphBuilder graph(builder, function.getLoc());
  SmallVector<Value> targets = getTargets(function, gradient);
  Sweep::Context context{findVaried(targets)};
  Sweep sweep(graph, context);
  double scale = gradient.usesTorchScale ? 1 : 2;

  Ports ports(function);
  for (int32_t position : gradient.sources) {
    Value output = terminator->getOperand(position);
    Value cotangent = ports.addArgument(typeOf(output), "d_" + getResultName(function, position));
    sweep.add(output, conjugateAndScale(graph, cotangent, scale));
  }
  sweep.run(function.front());
  for (auto [target, position] : llvm::zip(targets, gradient.targets))
    ports.addResult(conjugateAndScale(graph, sweep.takeOrZeros(target), 1 / scale),
                    "grad_" + getArgumentName(function, position));
  if (std::optional<std::string> error = graph.takeError())
    return llvm::createStringError(
        blameNode(graph.getLocation(), "cannot derive the gradient: " + *error));
  return llvm::Error::success();
}

} // namespace
} // namespace autodiff

using namespace autodiff;

llvm::Expected<Objective> makeObjective(ModuleOp module, const GradientOptions &options) {
  auto model = findFunction(module);
  if (!model || model.getNumResults() == 0)
    return makeError("there is no function @main with results to differentiate");
  Objective objective{
      model.clone(),
      {.hasLoss = options.loss != Loss::None, .usesTorchScale = options.usesTorchScale}};
  FuncOp function = *objective.function;
  if (llvm::Error error = refuseStates(function))
    return error;
  Gradient &layout = objective.layout;
  mlir::BlockArgument seed = findSeed(function);
  llvm::Expected<std::vector<Target>> targets = findTargets(function, options.targets);
  if (!targets)
    return targets.takeError();
  if (layout.hasLoss)
    if (llvm::Error error = attachLoss(function, options.loss))
      return error;
  liftWeights(function, *targets, layout);
  if (seed)
    moveSeedLast(function, seed, layout);
  ValueRange outputs = function.front().getTerminator()->getOperands();
  for (size_t position : llvm::seq(layout.hasLoss ? outputs.size() - 1 : 0, outputs.size()))
    if (isDifferentiable(elementTypeOf(outputs[position])))
      layout.sources.push_back(int32_t(position));
  if (llvm::Error error = checkReachesSources(function, *targets, layout))
    return error;
  return objective;
}

Gradient readGradient(FuncOp forward) {
  auto stored = forward->getAttrOfType<GradientAttr>(gradientAttribute);
  Gradient gradient{{},
                    stored.getTargets().asArrayRef(),
                    stored.getSources().asArrayRef(),
                    stored.getHasLoss(),
                    stored.getTorchScale()};
  for (unsigned position : llvm::seq(forward.getNumArguments()))
    if (auto initial = forward.getArgAttrOfType<mlir::ElementsAttr>(position, initialAttribute)) {
      auto port = forward.getArgAttrOfType<PortAttr>(position, portAttribute);
      gradient.parameters.push_back(
          getTensor(initial, port ? port.getType() : getSlotType(forward, position)));
    }
  return gradient;
}

llvm::Expected<Gradient> differentiate(ModuleOp module, const GradientOptions &options) {
  llvm::Expected<Objective> objective = makeObjective(module, options);
  if (!objective)
    return objective.takeError();
  FuncOp function = objective->function.release();
  size_t inputCount = function.getNumArguments(), outputCount = function.getNumResults();
  Value seed = findSeed(function);
  Workshop workshop(module, function, options.optimize);
  countLoops(function, getTargets(function, objective->layout));
  if (options.optimize && !isOnGpu(module) && hasLargeWeights(function))
    narrow::shieldCodes(function);
  if (failed(workshop.simplify(/*choosesLayout=*/true)))
    return makeError("cannot simplify the model before deriving its gradient");
  decomposeComposites(function);
  if (llvm::Error error = derive(function, objective->layout))
    return error;
  if (failed(workshop.simplify(/*choosesLayout=*/false)))
    return makeError("cannot simplify the gradient");
  narrow::unshieldCodes(function);
  split(function, inputCount, outputCount, seed, module);
  if (mlir::Attribute typical = workshop.getTypical())
    module->setAttr(typicalAttribute, typical);
  writeGradient(findFunction(module, Role::Forward), objective->layout);
  return std::move(objective->layout);
}

} // namespace tenon
