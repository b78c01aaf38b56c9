// The sweep runs on the model's own function. Nothing is simplified, since that would fold away the
// weights that a later gradient may name.
#include "compiler/autodiff/Derivatives.h"

#include "compiler/autodiff/Losses.h"
#include "compiler/autodiff/Ports.h"
#include "compiler/autodiff/Preparation.h"
#include "compiler/autodiff/Replay.h"
#include "compiler/autodiff/Split.h"
#include "compiler/autodiff/States.h"
#include "compiler/autodiff/Sweep.h"
#include "compiler/autodiff/Targets.h"
#include "compiler/dialect/Algorithms.h"
#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/IndexMaps.h"
#include "compiler/dialect/NamedExtents.h"
#include "compiler/dialect/ScheduleOps.h"
#include "compiler/dialect/Seed.h"
#include "compiler/transforms/Rewriting.h"

#include <map>

namespace tenon {
namespace {

using namespace autodiff;

/// Each extent of an input is a number or a dimension, so any other gets a dimension of its own.
class InputDims {
public:
  InputDims(FuncOp function, unsigned inputCount) {
    for (mlir::BlockArgument argument : function.getArguments())
      for (const Expr &extent : shapeOf(argument)) {
        taken.insert(extent.getSymbol());
        if (argument.getArgNumber() < inputCount)
          dims.try_emplace(extent, extent);
      }
    for (NamedExtentAttr extent : getNamedExtents(function))
      taken.insert(extent.getName());
    function.walk([&](SizeOp size) { taken.insert(size.getSymbol()); });
  }

  /// Gives `input` such a shape, and gives a view of it that has the old one.
  Value declare(GraphBuilder &graph, Value input, StringRef name) {
    TensorType type = typeOf(input);
    Shape shape(type.getShape());
    for (auto [axis, extent] : llvm::enumerate(shape)) {
      auto [entry, isNew] = dims.try_emplace(extent, extent);
      if (isNew && !extent.isConstant()) {
        std::string symbol = (name + "_axis" + Twine(axis)).str();
        while (!taken.insert(symbol).second)
          symbol += '_';
        entry->second = Expr::symbol(symbol);
      }
      extent = entry->second;
    }
    input.setType(type.withShape(shape));
    graph.setLocation(getNodeLocation(input.getContext(), name, "input"));
    return graph.conform(input, type, "it");
  }

private:
  llvm::StringSet<> taken;
  std::map<Expr, Expr, ExprOrder> dims;
};

/// While this works, new ports go behind all of the old ones, and the function has no states.
class Deriver {
public:
  Deriver(FuncOp function, const GradientOptions &options)
      : function(function), block(function.front()), options(options),
        builder(block.getTerminator()), graph(builder, function.getLoc()) {
    function.getAllArgAttrs(argumentAttributes);
    function.getAllResultAttrs(resultAttributes);
    unsigned states = getStates(function).size();
    inputCount = function.getNumArguments() - states - (findSeed(function) ? 1 : 0);
    outputCount = function.getNumResults() - states;
    for (unsigned position : llvm::seq(function.getNumResults()))
      function.removeResultAttr(position, builder.getStringAttr(stateAttribute));
  }

  llvm::Error addDerivatives() {
    if (outputCount == 0 || !isFloat(elementTypeOf(getYielded(block)[0])))
      return makeError(
          "--derivative needs a first output of floats; pick one with --output-tensor");
    if (llvm::Error error = chooseTargets()) {
      std::string message = llvm::toString(std::move(error));
      StringRef rest = message;
      return llvm::createStringError(rest.consume_front("--grad") ? "--derivative" + rest.str()
                                                                  : message);
    }
    ValueRange first = getYielded(block).take_front();
    for (const Target &target : targets)
      if (target.isNamed)
        if (llvm::Error error = checkReaches(function, target.name, target.values[0], first, first))
          return error;
    prepare();
    Value ones = graph.splat(elementTypeOf(first[0]), shapeOf(first[0]), 1);
    if (llvm::Error error = sweep({{0, ones}}, "derivative_"))
      return error;
    finish(/*keptOutputs=*/outputCount);
    return llvm::Error::success();
  }

  /// `layout` is that of the passes. In those the loss and its target stand before the states.
  llvm::Error turnIntoBackwardPass(const Gradient &layout) {
    if (llvm::Error error = chooseTargets())
      return error;
    auto states = block.getArguments().take_back(layout.states.size());
    for (int32_t position : llvm::drop_begin(layout.targets, targets.size())) {
      mlir::BlockArgument state = states[position - inputCount - layout.hasLoss];
      targets.push_back({getArgumentName(function, state.getArgNumber())});
      values.push_back(state);
    }
    InputDims dims(function, inputCount);
    SmallVector<unsigned> sources(layout.sources.begin(), layout.sources.end());
    if (layout.hasLoss) {
      if (llvm::Error error = attachLoss(function, options.loss))
        return error;
      declareLossTarget(dims);
      for (unsigned &position : sources)
        position = position == outputCount ? function.getNumResults() - 1 : position - 1;
    }
    prepare();
    if (llvm::Error error = sweep(addCotangents(sources, dims), "grad_"))
      return error;
    finish(/*keptOutputs=*/0);
    return llvm::Error::success();
  }

private:
  /// The position of a result, and its cotangent.
  using Seed = std::pair<unsigned, Value>;

  /// A weight has one gradient, so its copies become one constant that the whole function sees.
  llvm::Error chooseTargets() {
    if (llvm::Error error = findTargets(function, options.targets).moveInto(targets))
      return error;
    // As for --grad, a glob passes over buffers.
    llvm::erase_if(targets, [&](const Target &target) {
      auto argument = dyn_cast<mlir::BlockArgument>(target.values[0]);
      return !target.isNamed && argument && getFirstValue(function, argument.getArgNumber());
    });
    for (Target &target : targets) {
      Value value = values.emplace_back(target.values[0]);
      if (Operation *constant = value.getDefiningOp(); constant && constant->getBlock() != &block)
        constant->moveBefore(block.findAncestorOpInBlock(*constant));
      for (Value copy : llvm::drop_begin(target.values))
        copy.replaceAllUsesWith(value);
    }
    return llvm::Error::success();
  }

  void declareLossTarget(InputDims &dims) {
    mlir::OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToStart(&block);
    mlir::BlockArgument target = block.getArguments().back();
    auto uses = llvm::to_vector(llvm::make_pointer_range(target.getUses()));
    Value view = dims.declare(graph, target, getArgumentName(function, target.getArgNumber()));
    for (mlir::OpOperand *use : uses)
      use->set(view);
  }

  SmallVector<Seed> addCotangents(ArrayRef<unsigned> sources, InputDims &dims) {
    auto names = llvm::map_to_vector(sources, [&](unsigned position) {
      return std::string(cotangentStem) + getResultName(function, position);
    });
    Ports ports(function);
    SmallVector<Seed> seeds;
    for (auto [position, name] : llvm::zip(sources, names)) {
      Value cotangent = ports.addArgument(typeOf(getYielded(block)[position]), name);
      seeds.emplace_back(position, dims.declare(graph, cotangent, name));
    }
    return seeds;
  }

  /// The rule of attention needs a target machine, which a model has not got yet. An append has no
  /// rule, and becomes a concat.
  void prepare() {
    llvm::SetVector<Value> varied = findVaried(values);
    for (Operation *op : llvm::filter_to_vector(listOps(function), [&](Operation *op) {
           return isa<Composite>(op) && !isRunningSum(op) && varied.contains(op->getResult(0));
         }))
      decompose(cast<Composite>(op));
    if (llvm::any_of(findVaried(values),
                     [](Value value) { return value.getDefiningOp<AppendOp>(); })) {
      mlir::DictionaryAttr attributes = function->getDiscardableAttrDictionary();
      openStates(function);
      function->setDiscardableAttrs(attributes);
    }
    countLoops(function, values, /*willBeSplit=*/false);
  }

  /// Adds the gradients to the results.
  llvm::Error sweep(ArrayRef<Seed> seeds, StringRef prefix) {
    Sweep::Context context{findVaried(values)};
    Sweep sweep(graph, context);
    double scale = options.usesTorchScale ? 1 : 2;
    for (auto [position, cotangent] : seeds)
      sweep.add(getYielded(block)[position], conjugateAndScale(graph, cotangent, scale));
    sweep.run(block);
    Ports ports(function);
    for (auto [target, value] : llvm::zip(targets, values))
      ports.addResult(conjugateAndScale(graph, sweep.takeOrZeros(value), 1 / scale),
                      prefix.str() + target.name);
    if (std::optional<std::string> error = graph.takeError())
      return llvm::createStringError(
          blameNode(graph.getLocation(), "cannot derive the gradient: " + *error));
    return llvm::Error::success();
  }

  /// Puts the seed and the states last again.
  void finish(unsigned keptOutputs) {
    unsigned argumentCount = argumentAttributes.size(), resultCount = resultAttributes.size();
    unsigned total = function.getNumResults(), states = resultCount - outputCount;
    for (unsigned position : llvm::seq(argumentCount, function.getNumArguments()))
      argumentAttributes.push_back(function.getArgAttrDict(position));
    for (unsigned position : llvm::seq(resultCount, total))
      resultAttributes.push_back(function.getResultAttrDict(position));

    for (unsigned position : llvm::seq(inputCount, argumentCount)) {
      Value old = block.getArgument(position);
      old.replaceAllUsesWith(block.addArgument(old.getType(), old.getLoc()));
    }
    llvm::erase_if(values, llvm::IsaPred<mlir::BlockArgument>);
    block.eraseArguments(inputCount, argumentCount - inputCount);
    std::rotate(argumentAttributes.begin() + inputCount, argumentAttributes.begin() + argumentCount,
                argumentAttributes.end());
    SmallVector<int64_t> order = axisRange(0, keptOutputs);
    order.append(axisRange(total - int64_t(targets.size()), total));
    order.append(axisRange(outputCount, resultCount));
    Operation *terminator = block.getTerminator();
    terminator->setOperands(permute(llvm::to_vector(terminator->getOperands()), order));

    function.setType(builder.getFunctionType(block.getArgumentTypes(), getYielded(block)));
    function.setAllArgAttrs(argumentAttributes);
    function.setAllResultAttrs(permute(resultAttributes, order));
    for (unsigned back = states; back > 0; --back)
      function.setResultAttr(order.size() - back, stateAttribute,
                             builder.getI64IntegerAttr(block.getNumArguments() - back));
    tidy();
  }

  void tidy() {
    // The weights count as results for the while.
    Operation *terminator = block.getTerminator();
    terminator->insertOperands(0, values);
    do {
      eraseDeadOps(block);
    } while (eraseUnusedSizes(function));
    terminator->eraseOperands(0, values.size());
    renameRepeatedSizes(function);
  }

  FuncOp function;
  mlir::Block &block;
  const GradientOptions &options;
  mlir::OpBuilder builder;
  GraphBuilder graph;
  SmallVector<mlir::DictionaryAttr> argumentAttributes, resultAttributes;
  /// Those that callers pass, and get.
  unsigned inputCount, outputCount;
  std::vector<Target> targets;
  /// One for each target.
  SmallVector<Value> values;
};

} // namespace

llvm::Error addDerivatives(ModuleOp module, const GradientOptions &options) {
  for (FuncOp mode : module.getOps<FuncOp>())
    if (llvm::Error error = Deriver(mode, options).addDerivatives())
      return error;
  return llvm::Error::success();
}

llvm::Error turnIntoBackwardPass(ModuleOp module, const GradientOptions &options) {
  // Only the mode for training has a backward pass.
  if (FuncOp evaluation = findFunction(module, Role::Evaluate))
    evaluation.erase();
  llvm::Expected<Objective> objective = makeObjective(module, options);
  if (!objective)
    return objective.takeError();
  return Deriver(findFunction(module), options).turnIntoBackwardPass(objective->layout);
}

GradientOptions getNextOrder(GradientOptions options) {
  options.loss = Loss::None;
  options.targets.push_back(std::string(cotangentStem) + "*");
  return options;
}

} // namespace tenon
