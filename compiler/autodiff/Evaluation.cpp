// Matches the two modes of a network: inputs and outputs by position, weights and states by name.
#include "compiler/autodiff/Evaluation.h"

#include "compiler/autodiff/Losses.h"
#include "compiler/autodiff/States.h"
#include "compiler/autodiff/Sweep.h"
#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/Constants.h"
#include "compiler/dialect/NamedExtents.h"
#include "compiler/dialect/Seed.h"
#include "compiler/dialect/ShapeRules.h"

#include "llvm/ADT/MapVector.h"

namespace tenon {
namespace {

using namespace autodiff;

/// One mode, as it was imported.
struct Mode {
  explicit Mode(FuncOp function) : function(function) {
    for (mlir::BlockArgument state : getStates(function))
      states[getArgumentName(function, state.getArgNumber())] = state;
    inputs = function.getArguments().drop_back(states.size() + (findSeed(function) ? 1 : 0));
    outputs = function.getResultTypes().drop_back(states.size());
    function.walk([&](ConstantOp constant) {
      if (constant.getWeight())
        weights[*constant.getWeight()].push_back(constant);
    });
  }

  FuncOp function;
  mlir::Block::BlockArgListType inputs;
  ArrayRef<mlir::Type> outputs;
  llvm::MapVector<std::string, mlir::BlockArgument, std::map<std::string, unsigned>> states;
  /// A region may have its own copy of a weight.
  llvm::MapVector<StringRef, SmallVector<ConstantOp, 1>> weights;
};

llvm::Error failTypes(StringRef kind, StringRef name, TensorType here, TensorType there) {
  return makeError("{0} \"{1}\" is {2} here, but {3} in the model for training", kind, name,
                   here.str(), there.str());
}

/// Gives the symbols of the model for evaluation the names that they have in training.
class SymbolMatcher {
public:
  SymbolMatcher(const Mode &training, const Mode &evaluation)
      : training(training), evaluation(evaluation) {}

  llvm::Error run() {
    if (evaluation.inputs.size() != training.inputs.size())
      return makeError("it has {0} inputs, but the model for training has {1}",
                       evaluation.inputs.size(), training.inputs.size());
    for (auto [here, there] : llvm::zip_equal(evaluation.inputs, training.inputs))
      if (llvm::Error error = match("input", here, there))
        return error;
    for (const auto &[name, state] : evaluation.states) {
      mlir::BlockArgument other = training.states.lookup(name);
      if (!other)
        return makeError("\"{0}\" is a state here, but not in the model for training; give that "
                         "one as the model, and this one with --eval",
                         name);
      if (llvm::Error error = match("state", state, other))
        return error;
    }
    mergeNamedExtents();
    mlir::AttrTypeReplacer replacer;
    replacer.addReplacement(
        [&](TensorType type) { return type.withShape(rename(type.getShape())); });
    replacer.addReplacement([&](ExprsAttr exprs) {
      return ExprsAttr::get(exprs.getContext(), rename(exprs.getValue()));
    });
    replacer.recursivelyReplaceElementsIn(evaluation.function, /*replaceAttrs=*/true,
                                          /*replaceLocs=*/false, /*replaceTypes=*/true);
    if (mlir::Attribute extents = training.function->getAttr(extentsAttribute))
      evaluation.function->setAttr(extentsAttribute, extents);
    return llvm::Error::success();
  }

private:
  llvm::Error match(StringRef kind, mlir::BlockArgument here, mlir::BlockArgument there) {
    bool fits = elementTypeOf(here) == elementTypeOf(there) && rankOf(here) == rankOf(there);
    for (auto [own, other] : llvm::zip(shapeOf(here), shapeOf(there)))
      fits &= own.getSymbol().empty() || other.getSymbol().empty()
                  ? own == other
                  : names.try_emplace(own.getSymbol(), other).first->second == other;
    if (fits)
      return llvm::Error::success();
    return failTypes(kind, getArgumentName(evaluation.function, here.getArgNumber()), typeOf(here),
                     typeOf(there));
  }

  Shape rename(ShapeRef exprs) const {
    return llvm::map_to_vector<4>(exprs, [&](const Expr &expr) {
      return expr.substitute([&](const Atom &atom) {
        auto found = names.find(atom.name);
        return found == names.end() ? std::nullopt : std::optional(found->second);
      });
    });
  }

  /// The functions of a module share one list.
  void mergeNamedExtents() {
    mlir::MLIRContext *context = FuncOp(training.function).getContext();
    SmallVector<NamedExtentAttr> all = getNamedExtents(training.function);
    for (NamedExtentAttr extent : getNamedExtents(evaluation.function)) {
      auto formula = ExprsAttr::get(context, rename(extent.getFormula().getValue()));
      auto *same = llvm::find_if(all, [&](auto other) { return other.getFormula() == formula; });
      std::string name = (same == all.end() ? extent : *same).getName().str();
      if (same == all.end()) {
        while (llvm::any_of(all, [&](auto other) { return other.getName() == name; }))
          name += '_';
        all.push_back(NamedExtentAttr::get(context, name, formula));
      }
      names[extent.getName()] = Expr::symbol(name);
    }
    evaluation.function->removeAttr(extentsAttribute);
    if (!all.empty())
      training.function->setAttr(
          extentsAttribute,
          mlir::ArrayAttr::get(context, llvm::to_vector_of<mlir::Attribute>(all)));
  }

  const Mode &training, &evaluation;
  llvm::StringMap<Expr> names;
};

llvm::Error checkOutputs(const Mode &training, const Mode &evaluation) {
  if (evaluation.outputs.size() != training.outputs.size())
    return makeError("it has {0} outputs, but the model for training has {1}; export the same ones",
                     evaluation.outputs.size(), training.outputs.size());
  for (unsigned position : llvm::seq(training.outputs.size())) {
    auto here = cast<TensorType>(evaluation.outputs[position]);
    auto there = cast<TensorType>(training.outputs[position]);
    if (here.getElementType() != there.getElementType() ||
        !llvm::all_of_zip(here.getShape(), there.getShape(),
                          [](const Expr &a, const Expr &b) { return !provablyDifferent(a, b); }))
      return failTypes("output", getResultName(evaluation.function, position), here, there);
  }
  return llvm::Error::success();
}

/// A name must stand for the same tensor in both. Exporters number integers as they come, so those
/// count only where they are states.
llvm::Error checkWeights(const Mode &training, const Mode &evaluation) {
  for (const auto &[name, copies] : evaluation.weights) {
    ConstantOp weight = copies.front();
    mlir::BlockArgument state = training.states.lookup(name.str());
    if (!state && !isDifferentiable(elementTypeOf(weight)))
      continue;
    auto twin = training.weights.find(name);
    if (!state && twin == training.weights.end()) {
      if (weight.getStatistic() || elementCountOf(weight) == 1)
        continue;
      return makeError("the model for training has no weight \"{0}\", so training would not change "
                       "it; export both modes from one network, with its own names",
                       name);
    }
    TensorType type = state ? typeOf(state) : ConstantOp(twin->second.front()).getType();
    if (weight.getType() != type)
      return failTypes("weight", name, weight.getType(), type);
    std::optional<HostTensor> value = state ? getFirstValue(training.function, state.getArgNumber())
                                            : getTensor(twin->second.front());
    if (value && value->getBytes() != getTensor(weight).getBytes())
      return makeError("weight \"{0}\" has other values than in the model for training; export "
                       "both modes from one network, without running it in between",
                       name);
  }
  return llvm::Error::success();
}

/// The constants that stand for a parameter or a buffer. As in training, a statistic that an
/// exporter has merged with a weight does not follow it.
SmallVector<ConstantOp, 1> findCopies(const Mode &mode, StringRef name, mlir::Type type) {
  SmallVector<ConstantOp, 1> copies = mode.weights.lookup(name);
  llvm::erase_if(copies, [&](ConstantOp copy) { return copy.getType() != type; });
  auto isStatistic = [](ConstantOp copy) { return copy.getStatistic(); };
  if (!llvm::all_of(copies, isStatistic))
    llvm::erase_if(copies, isStatistic);
  return copies;
}

} // namespace

llvm::Error addEvaluation(ModuleOp training, ModuleOp evaluation) {
  if (getStage(evaluation) != Stage::Import)
    return makeError("--eval needs a model as it is imported, and this is a later stage");
  if (findFunction(training, Role::Evaluate))
    return makeError("the model for training has been saved with an --eval already");
  Mode first(findFunction(training));
  FuncOp function = findFunction(evaluation);
  if (Mode unmatched(function); llvm::Error error = SymbolMatcher(first, unmatched).run())
    return error;
  Mode second(function);
  if (llvm::Error error = checkOutputs(first, second))
    return error;
  if (llvm::Error error = checkWeights(first, second))
    return error;
  function->remove();
  function.setName(stringifyRole(Role::Evaluate));
  function->setAttr(roleAttribute, RoleAttr::get(function.getContext(), Role::Evaluate));
  training.push_back(function);
  return llvm::Error::success();
}

llvm::Error autodiff::finishEvaluation(ModuleOp module, const Gradient &gradient, Loss loss) {
  FuncOp function = findFunction(module, Role::Evaluate);
  if (!function)
    return llvm::Error::success();
  FuncOp forward = findFunction(module, Role::Forward), training = findFunction(module);
  Mode mode(function);
  unsigned firstState = mode.inputs.size() + gradient.hasLoss, stateCount = gradient.states.size();
  unsigned end = firstState + stateCount + gradient.parameters.size();
  if (end > forward.getNumArguments() || mode.outputs.size() != Mode(training).outputs.size())
    return makeError("@evaluate does not have the inputs and outputs of @main");

  // A checkpoint may have reached only one of the two.
  for (unsigned position : llvm::seq(firstState, end))
    if (auto value = forward.getArgAttrOfType<mlir::ElementsAttr>(position, initialAttribute)) {
      std::string name = getArgumentName(forward, position);
      for (ConstantOp copy : findCopies(mode, name, forward.getArgumentTypes()[position]))
        copy.setValueAttr(value);
      if (mlir::BlockArgument state = mode.states.lookup(name))
        function.setArgAttr(state.getArgNumber(), initialAttribute, value);
    }
  FuncOp model = function.clone();
  model.setName(training.getName());
  model->removeAttr(roleAttribute);
  mlir::OpBuilder(training).insert(model);
  training.erase();

  // The new ports are added behind the old ones, of which only the inputs and outputs then stay.
  mlir::BlockArgument seed = findSeed(function);
  unsigned oldArguments = function.getNumArguments(), oldResults = function.getNumResults();
  unsigned inputCount = mode.inputs.size(), outputCount = mode.outputs.size();
  openStates(function);
  if (gradient.hasLoss)
    if (llvm::Error error = attachLoss(function, loss))
      return error;
  mlir::Block &body = function.front();
  Operation *results = body.getTerminator();
  for (unsigned position : llvm::seq(firstState, end)) {
    std::string name = getArgumentName(forward, position);
    Value argument = body.addArgument(forward.getArgumentTypes()[position], function.getLoc());
    for (ConstantOp copy : findCopies(mode, name, argument.getType())) {
      copy.replaceAllUsesWith(argument);
      copy.erase();
    }
    if (position >= firstState + stateCount)
      continue;
    Value next = argument;
    if (mlir::BlockArgument own = mode.states.lookup(name)) {
      own.replaceAllUsesWith(argument);
      next = results->getOperand(oldResults - (oldArguments - own.getArgNumber()));
    }
    results->insertOperands(results->getNumOperands(), next);
  }
  if (seed)
    seed.replaceAllUsesWith(body.addArgument(seed.getType(), seed.getLoc()));
  results->eraseOperands(outputCount, oldResults - outputCount);
  for (mlir::BlockArgument old : body.getArguments().slice(inputCount, oldArguments - inputCount))
    if (!old.use_empty())
      return makeError("@evaluate has a state that @main lacks");
  body.eraseArguments(inputCount, oldArguments - inputCount);

  mlir::Builder builder(function);
  auto describe = [&](StringRef name) {
    return builder.getDictionaryAttr({{nameAttribute, builder.getStringAttr(name)}});
  };
  function.setType(builder.getFunctionType(body.getArgumentTypes(), results->getOperandTypes()));
  function.setAllArgAttrs(llvm::map_to_vector(llvm::seq(body.getNumArguments()), [&](unsigned at) {
    return describe(at < end ? getArgumentName(forward, at) : seedName.str());
  }));
  function.setAllResultAttrs(
      llvm::map_to_vector(llvm::seq(results->getNumOperands()),
                          [&](unsigned at) { return describe(getResultName(forward, at)); }));
  // Steps are listed in the order of the functions.
  function->moveAfter(findFunction(module, Role::Backward));
  return llvm::Error::success();
}

} // namespace tenon
