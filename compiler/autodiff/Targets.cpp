// Matches the patterns of --grad against the names of a model's inputs and weights.
#include "compiler/autodiff/Targets.h"

#include "compiler/autodiff/Derivatives.h"
#include "compiler/autodiff/Ports.h"
#include "compiler/autodiff/Replay.h"
#include "compiler/autodiff/Sweep.h"
#include "compiler/dialect/Constants.h"
#include "compiler/import/Suggest.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/Support/GlobPattern.h"

namespace tenon::autodiff {
namespace {

constexpr llvm::StringLiteral allWeights = "@weights";
constexpr size_t maxListedNames = 8;

bool isWeight(const Target &target) { return !!target.values[0].getDefiningOp(); }
bool isStatistic(Value value) {
  auto constant = value.getDefiningOp<ConstantOp>();
  return constant && constant.getStatistic();
}
ElementType getType(const Target &target) { return elementTypeOf(target.values[0]); }

std::vector<Target> listCandidates(FuncOp function) {
  std::vector<Target> candidates;
  for (mlir::BlockArgument argument : function.getArguments())
    candidates.push_back({getArgumentName(function, argument.getArgNumber()), {argument}});
  llvm::DenseMap<std::pair<StringRef, mlir::Attribute>, size_t> weights;
  function.walk([&](ConstantOp constant) {
    if (!constant.getWeight())
      return;
    auto [entry, isNew] =
        weights.try_emplace({*constant.getWeight(), constant.getValue()}, candidates.size());
    if (isNew)
      candidates.push_back({constant.getWeight()->str()});
    candidates[entry->second].values.push_back(constant);
  });
  // Exporters merge equal tensors. A fresh scale may thus be a variance too, which must not follow
  // it.
  for (Target &candidate : candidates)
    if (!llvm::all_of(candidate.values, isStatistic))
      llvm::erase_if(candidate.values, isStatistic);
  return candidates;
}

llvm::Error reportUnknown(StringRef pattern, ArrayRef<Target> candidates) {
  if (pattern == allWeights)
    return makeError("--grad {0}: the model has no float weights; name an input instead", pattern);
  SmallVector<StringRef> names;
  for (const Target &candidate : candidates)
    if (isDifferentiable(getType(candidate)))
      names.push_back(candidate.name);
  std::string listing = "; the model has no float inputs or weights";
  if (!names.empty())
    listing = "; it has " + llvm::join(ArrayRef(names).take_front(maxListedNames), ", ");
  if (names.size() > maxListedNames)
    listing += " and " + std::to_string(names.size() - maxListedNames) + " more";
  names.push_back(allWeights);
  return makeError("--grad \"{0}\" matches no float input or weight of the model{1}", pattern,
                   suggest(pattern, names, listing));
}

/// A name is taken as it is before it is tried as a glob, since exporters put brackets in names.
llvm::Expected<SmallVector<Target *>> match(StringRef pattern, std::vector<Target> &candidates) {
  SmallVector<Target *> matches;
  for (Target &candidate : candidates) {
    if (candidate.name != pattern)
      continue;
    if (!isDifferentiable(getType(candidate)))
      return makeError("--grad \"{0}\": that {1} is {2}, and only floats and complex numbers have "
                       "gradients",
                       pattern, isWeight(candidate) ? "weight" : "input",
                       getName(getType(candidate)));
    candidate.isNamed = true;
    matches.push_back(&candidate);
  }
  if (!matches.empty())
    return matches;
  std::optional<llvm::GlobPattern> glob =
      llvm::expectedToOptional(llvm::GlobPattern::create(pattern));
  for (Target &candidate : candidates)
    if (isDifferentiable(getType(candidate)) && !isStatistic(candidate.values[0]) &&
        (pattern == allWeights ? isWeight(candidate) : glob && glob->match(candidate.name)))
      matches.push_back(&candidate);
  if (matches.empty())
    return reportUnknown(pattern, candidates);
  return matches;
}

/// The first op on the way to `ends` that turns a value of `varied` into an integer or a bool.
Operation *findBarrier(FuncOp function, const llvm::SetVector<Value> &varied, ValueRange ends) {
  llvm::DenseSet<Operation *> producers = findProducers(function.front(), ends);
  for (Value value : varied)
    for (Operation *user : value.getUsers())
      if (user->getNumResults() == 1 && !isDifferentiable(elementTypeOf(user->getResult(0))) &&
          producers.contains(function.front().findAncestorOpInBlock(*user)))
        return user;
  return nullptr;
}

} // namespace

llvm::Expected<std::vector<Target>> findTargets(FuncOp function, ArrayRef<std::string> patterns) {
  std::vector<Target> candidates = listCandidates(function);
  llvm::SetVector<Target *> chosen;
  for (StringRef pattern : patterns) {
    llvm::Expected<SmallVector<Target *>> matches = match(pattern, candidates);
    if (!matches)
      return matches.takeError();
    chosen.insert_range(*matches);
  }
  std::vector<Target> targets;
  for (Target *target : chosen)
    targets.push_back(*target);
  return targets;
}

llvm::Error refuseUntrainable(ModuleOp module, FuncOp function, ArrayRef<std::string> patterns) {
  auto causes = module->getAttrOfType<mlir::DictionaryAttr>(untrainableAttribute);
  if (!causes)
    return llvm::Error::success();
  std::vector<Target> candidates = listCandidates(function);
  llvm::StringSet<> present;
  for (const Target &candidate : candidates)
    present.insert(candidate.name);
  llvm::SetVector<StringRef> affected;
  for (StringRef pattern : patterns) {
    if (auto matches = llvm::expectedToOptional(match(pattern, candidates)))
      for (Target *target : *matches)
        if (causes.contains(target->name))
          affected.insert(target->name);
    auto glob = llvm::expectedToOptional(llvm::GlobPattern::create(pattern));
    for (mlir::NamedAttribute entry : causes)
      if (StringRef name = entry.getName();
          !present.contains(name) &&
          (pattern == allWeights || pattern == name || (glob && glob->match(name))))
        affected.insert(name);
  }
  if (affected.empty())
    return llvm::Error::success();

  // One example of each kind of cause, which is what remains of it without the names.
  llvm::StringSet<> kinds;
  std::string examples;
  for (StringRef name : affected) {
    StringRef cause = causes.getAs<mlir::StringAttr>(name).getValue();
    std::string kind;
    for (bool isName = false; StringRef part : llvm::split(cause, '"'))
      kind += std::exchange(isName, !isName) ? "" : part;
    if (kinds.size() < maxListedNames && kinds.insert(kind).second)
      examples += ("\n  \"" + name + "\": " + cause).str();
  }
  return makeError("the export to ONNX has spoilt {0} of the gradients that --grad names; save the "
                   "model with torch.export.save() and compile that .pt2, or name only others{1}",
                   affected.size(), examples);
}

void liftWeights(FuncOp function, ArrayRef<Target> targets, Gradient &gradient) {
  Ports ports(function);
  for (const Target &target : targets) {
    Value argument = target.values[0];
    if (auto constant = argument.getDefiningOp<ConstantOp>()) {
      HostTensor tensor = getTensor(constant);
      gradient.parameters.push_back(
          HostTensor::from(tensor.getElementType(), tensor.getShape(), tensor.getBytes()));
      argument = ports.addArgument(constant.getType(), target.name);
      for (Value copy : target.values) {
        copy.replaceAllUsesWith(argument);
        copy.getDefiningOp()->erase();
      }
    }
    gradient.targets.push_back(int32_t(cast<mlir::BlockArgument>(argument).getArgNumber()));
  }
}

llvm::Error checkReaches(FuncOp function, StringRef name, Value target, ValueRange sources,
                         ValueRange ends) {
  llvm::SetVector<Value> varied = findVaried(target);
  if (llvm::any_of(sources, [&](Value source) { return varied.contains(source); }))
    return llvm::Error::success();
  Operation *barrier = findBarrier(function, varied, ends);
  if (!barrier)
    return llvm::Error::success();
  return llvm::createStringError(blameNode(
      barrier->getLoc(),
      llvm::formatv("no gradient can reach \"{0}\": it is lost where the result becomes {1}; "
                    "pick a float tensor before this with --output-tensor",
                    name, getName(elementTypeOf(barrier->getResult(0))))));
}

llvm::Error checkReachesSources(FuncOp function, ArrayRef<Target> targets,
                                const Gradient &gradient) {
  // A backward pass may well depend on a target only by a mask, as that of a relu does.
  if (llvm::any_of(targets, [](auto &target) { return target.name.starts_with(cotangentStem); }))
    return llvm::Error::success();
  SmallVector<Value> sources, results(function.front().getTerminator()->getOperands());
  for (int32_t position : gradient.sources)
    sources.push_back(results[position]);
  for (auto [target, position] : llvm::zip(targets, gradient.targets)) {
    if (!target.isNamed && !sources.empty())
      continue;
    if (llvm::Error error = checkReaches(function, target.name, function.getArgument(position),
                                         sources, gradient.hasLoss ? sources : results))
      return error;
  }
  if (sources.empty())
    return makeError("--grad needs a float or complex output, and the model has none; pick one "
                     "with --output-tensor");
  return llvm::Error::success();
}

} // namespace tenon::autodiff
