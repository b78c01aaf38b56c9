// The steps of differentiation. A copy of the model gets its loss and parameters and is simplified;
// the sweep extends it to a joint function of inputs and cotangents; that is simplified and split.
#include "compiler/autodiff/Differentiate.h"

#include "compiler/autodiff/Evaluation.h"
#include "compiler/autodiff/Losses.h"
#include "compiler/autodiff/Ports.h"
#include "compiler/autodiff/Preparation.h"
#include "compiler/autodiff/Recomputation.h"
#include "compiler/autodiff/Split.h"
#include "compiler/autodiff/States.h"
#include "compiler/autodiff/Sweep.h"
#include "compiler/autodiff/Targets.h"
#include "compiler/autodiff/WideRows.h"
#include "compiler/autodiff/rules/Rules.h"
#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/Constants.h"
#include "compiler/dialect/ScheduleOps.h"
#include "compiler/dialect/Seed.h"
#include "compiler/transforms/EqualOps.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewriting.h"
#include "compiler/transforms/narrow/PackedWeights.h"
#include "compiler/transforms/narrow/RecoverIntegerOps.h"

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
    for (FuncOp function : model.getOps<FuncOp>())
      for (auto [position, type] : llvm::enumerate(function.getArgumentTypes()))
        if (auto first = function.getArgAttrOfType<mlir::ElementsAttr>(position, initialAttribute))
          ConstantOp::create(builder, model.getLoc(), type, first, mlir::StringAttr());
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

void writeGradient(FuncOp forward, const Gradient &gradient) {
  mlir::Builder builder(forward);
  forward->setAttr(gradientAttribute,
                   builder.getAttr<GradientAttr>(builder.getDenseI32ArrayAttr(gradient.targets),
                                                 builder.getDenseI32ArrayAttr(gradient.sources),
                                                 gradient.hasLoss, gradient.usesTorchScale));
  SmallVector<mlir::DictionaryAttr> arguments;
  forward.getAllArgAttrs(arguments);
  FuncOp model = findFunction(forward->getParentOfType<ModuleOp>());
  auto values = llvm::map_to_vector(getStates(model), [&](mlir::BlockArgument state) {
    return model.getArgAttr(state.getArgNumber(), initialAttribute);
  });
  for (const HostTensor &parameter : gradient.parameters)
    values.push_back(createElements(forward.getContext(), parameter));
  for (auto [attributes, value] : llvm::zip(llvm::MutableArrayRef(arguments)
                                                .drop_back(findSeed(forward) ? 1 : 0)
                                                .take_back(values.size()),
                                            values)) {
    mlir::NamedAttrList list(attributes);
    if (value)
      list.set(initialAttribute, value);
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
  Gradient &layout = objective.layout;
  mlir::BlockArgument seed = findSeed(function);
  llvm::DenseSet<Value> buffers;
  for (mlir::BlockArgument state : getStates(function))
    if (layout.states.emplace_back(getFirstValue(function, state.getArgNumber())))
      buffers.insert(state);
  size_t stateCount = layout.states.size();
  openStates(function);
  if (llvm::Error error = refuseUntrainable(module, function, options.targets))
    return error;
  llvm::Expected<std::vector<Target>> targets = findTargets(function, options.targets);
  if (!targets)
    return targets.takeError();
  // A glob passes over running statistics, whether they are weights or states.
  llvm::erase_if(*targets, [&](const Target &target) {
    return !target.isNamed && buffers.contains(target.values[0]);
  });
  if (targets->empty())
    return makeError("--grad matches only buffers, which take their exact names");
  if (layout.hasLoss)
    if (llvm::Error error = attachLoss(function, options.loss))
      return error;
  if (layout.hasLoss && stateCount)
    moveLossBeforeStates(function, stateCount);
  unsigned firstState = function.getNumArguments() - stateCount - (seed ? 1 : 0);
  liftWeights(function, *targets, layout);
  if (seed)
    moveSeedLast(function, seed, layout);
  ValueRange outputs = function.front().getTerminator()->getOperands().drop_back(stateCount);
  for (size_t position : llvm::seq(layout.hasLoss ? outputs.size() - 1 : 0, outputs.size()))
    if (isDifferentiable(elementTypeOf(outputs[position])))
      layout.sources.push_back(int32_t(position));
  carryStates(function, firstState, layout);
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
  // The states stand between the ports that the model has too, and the parameters or saved values.
  FuncOp model = findFunction(forward->getParentOfType<ModuleOp>());
  unsigned ownStates = getStates(model).size();
  unsigned first =
      model.getNumArguments() - ownStates - (findSeed(model) ? 1 : 0) + gradient.hasLoss;
  unsigned result = model.getNumResults() - ownStates + gradient.hasLoss;
  for (unsigned position = first; position < forward.getNumArguments(); ++position, ++result) {
    std::optional<HostTensor> value = getFirstValue(forward, position);
    if (result < forward.getNumResults() && !forward.getResultAttr(result, savedAttribute))
      gradient.states.push_back(value);
    else if (value)
      gradient.parameters.push_back(*value);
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
  dropIdleSurrogates(function, getTargets(function, objective->layout));
  if (options.optimize && !isOnGpu(module))
    narrow::keepWeightsNarrow(function);
  if (failed(workshop.simplify(/*choosesLayout=*/true)))
    return makeError("cannot simplify the model before deriving its gradient");
  if (options.allowance &&
      splitWideRows(function, getTargets(function, objective->layout), *options.allowance) &&
      failed(workshop.simplify(/*choosesLayout=*/false)))
    return makeError("cannot simplify the model's bands");
  decomposeComposites(function, /*maySaveScores=*/!options.allowance);
  countLoops(function, getTargets(function, objective->layout), /*willBeSplit=*/true);
  if (llvm::Error error = derive(function, objective->layout))
    return error;
  dropSurrogates(function);
  if (failed(workshop.simplify(/*choosesLayout=*/false)))
    return makeError("cannot simplify the gradient");
  narrow::unshieldCodes(function);
  if (options.allowance)
    storePartialResults(function.front());
  split(function, inputCount, outputCount, seed, module, options.allowance);
  if (mlir::Attribute typical = workshop.getTypical())
    module->setAttr(typicalAttribute, typical);
  writeGradient(findFunction(module, Role::Forward), objective->layout);
  if (llvm::Error error = finishEvaluation(module, objective->layout, options.loss))
    return error;
  return std::move(objective->layout);
}

} // namespace tenon
