// Opens a model, binding the inputs that must be constants, and executes it in either way.
#include "compiler/tools/Session.h"

#include "compiler/autodiff/Derivatives.h"
#include "compiler/autodiff/Evaluation.h"
#include "compiler/autodiff/Targets.h"
#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/Estimator.h"
#include "compiler/dialect/Seed.h"
#include "compiler/dialect/ShapeRules.h"
#include "compiler/driver/Checkpoint.h"
#include "compiler/reference/Evaluator.h"
#include "compiler/reference/Externs.h"
#include "compiler/tools/Description.h"
#include "compiler/tools/Terminal.h"
#include "compiler/transforms/narrow/Quantize.h"

#include "llvm/Support/BuryPointer.h"
#include "llvm/Support/GlobPattern.h"
#include "llvm/Support/Path.h"
#include "llvm/TargetParser/Triple.h"

namespace tenon {
namespace {

std::vector<std::string> getNames(ArrayRef<Port> ports) {
  std::vector<std::string> names;
  for (const Port &port : ports)
    names.push_back(port.name);
  return names;
}

/// A model's file, and those beside it. `module` is the model as it was imported, or null.
std::vector<std::string> listFiles(const std::string &model, ModuleOp module) {
  std::vector<std::string> sources = {model};
  if (auto locations =
          module ? module->getAttrOfType<mlir::ArrayAttr>(dataFilesAttribute) : nullptr)
    for (StringRef location : locations.getAsValueRange<mlir::StringAttr>()) {
      llvm::SmallString<256> path(llvm::sys::path::parent_path(model));
      llvm::sys::path::append(path, location);
      sources.emplace_back(path);
    }
  return sources;
}

std::vector<std::string> listSources(const Options &options, ModuleOp module) {
  std::vector<std::string> sources = listFiles(options.model, module);
  llvm::append_range(sources, llvm::make_second_range(options.constantFiles));
  llvm::append_range(sources, options.import.operators);
  llvm::append_range(sources, options.pipeline.libraries);
  llvm::append_range(sources, options.checkpoints);
  return sources;
}

/// Applies --derivative and --order.
llvm::Error buildDerivativesIn(ModuleOp module, const Options &options) {
  if (!options.derivatives.empty())
    if (llvm::Error error =
            addDerivatives(module, {.targets = options.derivatives,
                                    .usesTorchScale = options.firstOrder.usesTorchScale}))
      return error;
  for (int64_t order = 1; order < options.order; ++order)
    if (llvm::Error error = turnIntoBackwardPass(module, order == 1 ? options.firstOrder
                                                                    : options.pipeline.gradient))
      return error;
  return llvm::Error::success();
}

template <typename T>
llvm::Expected<T> inModel(StringRef path, llvm::Expected<T> result) {
  if (!result)
    return makeError("{0}: {1}", path, llvm::toString(result.takeError()));
  return result;
}

llvm::Error quantizeFrozenWeights(ModuleOp module, const Options &options) {
  llvm::Expected<std::vector<autodiff::Target>> targets =
      inModel(options.model,
              autodiff::findTargets(findFunction(module), options.pipeline.gradient.targets));
  if (!targets)
    return targets.takeError();
  // By name, since the mode for evaluation has constants of its own.
  llvm::StringSet<> trained;
  for (const autodiff::Target &target : *targets)
    if (auto weight = target.values[0].getDefiningOp<ConstantOp>())
      trained.insert(*weight.getWeight());
  if (!quantizeWeights(module, options.weightBits, trained) && !trained.empty())
    printNote("--quantize has rounded nothing: the weights that --grad names stay floats, and no "
              "other is a large matrix");
  return llvm::Error::success();
}

} // namespace

llvm::Expected<Session> Session::open(const Options &options, InputReader read) {
  Session session(options);
  // `compile` only links them, and they may be for another machine.
  if (options.command != Command::Compile)
    for (const std::string &path : options.pipeline.libraries)
      if (llvm::Error error = loadExterns(path))
        return error;
  if (llvm::Error error = options.isCompiled ? session.load() : session.import(read))
    return error;
  // The evaluator would fail later, and the blame would go to the inputs that were made up.
  if (options.command == Command::Check && session.module)
    if (llvm::Error error = checkExternsAreLoaded(session.module))
      return error;
  std::vector<std::string> evaluationFiles =
      std::exchange(session.sources, listSources(options, session.module));
  llvm::append_range(session.sources, evaluationFiles);
  for (const std::string &path : options.cotangents)
    if (llvm::Error error = readTensorFile(path).moveInto(session.cotangents.emplace_back()))
      return error;
  if (read && !session.specialized)
    if (llvm::Error error = session.replaceInputs(read))
      return error;
  if (llvm::Error error = session.fixRanks())
    return error;
  return session;
}

llvm::Error Session::fixRanks() {
  while (module && getStage(module) == Stage::Import) {
    DimBindings dims = llvm::expectedToOptional(checkInputs(ports, given)).value_or(DimBindings());
    size_t known = rankDims.size();
    for (RequireOp check : findFunction(module).getOps<RequireOp>()) {
      hasRankChecks |= check.getRank();
      for (const Expr &condition : check.getRank() ? check.getConditions() : ShapeRef()) {
        DimBindings used;
        Expr value = condition.substitute([&](const Atom &atom) {
          auto found = dims.find(atom.name);
          return found == dims.end() ? std::nullopt
                                     : std::optional<Expr>(used.insert(*found).first->second);
        });
        if (provablyLess(value, 0))
          rankDims.merge(used);
      }
    }
    if (rankDims.size() == known)
      break;
    for (const auto &[name, value] : rankDims)
      printNote("the dimension \"" + name + "\" decides a rank, so it is fixed at " +
                std::to_string(value));
    specialized = true;
    module = nullptr;
    if (llvm::Error error = import(nullptr))
      return error;
  }
  return llvm::Error::success();
}

llvm::Error Session::load() {
  if (llvm::Error error = Library::load(options->model, options->name).moveInto(library))
    return error;
  std::vector<Library::GradientTarget> targets = library->getGradientTargets();
  for (StringRef pattern : options->pipeline.gradient.targets) {
    auto glob = llvm::expectedToOptional(llvm::GlobPattern::create(pattern));
    bool isFound = false;
    for (auto [position, target] : llvm::enumerate(targets))
      if (pattern == target.name ||
          (pattern == "@weights" ? target.isWeight : glob && glob->match(target.name))) {
        isFound = true;
        if (gradientPositions.insert(position))
          gradientNames.push_back(target.name);
      }
    if (!isFound)
      return makeError("{0}: the library has no gradient for \"{1}\"; compile it with --grad {1}",
                       options->model, pattern);
  }
  if (std::optional<Description> described =
          llvm::expectedToOptional(readDescription(library->getModule(), options->model)))
    for (auto [dim, value] : llvm::zip((*described)->dims, (*described)->arena->typical_dims))
      typicalDims[dim] = value;
  ports = library->getInputs(options->wantsGradients());
  outputNames = library->getOutputNames(options->wantsGradients());
  return llvm::Error::success();
}

llvm::Error Session::bindLengths(const LengthsNeededError &needed, InputReader read) {
  specialized = true;
  if (llvm::Error error = read(needed.getAllInputs()).moveInto(given))
    return error;
  for (const LengthsNeededError::Input &input : needed.getInputs()) {
    auto entry = given.extract(input.name);
    // Other commands make up what they are not given.
    if (!entry && input.isOptional && options->command == Command::Run)
      boundLengths[input.name] = std::nullopt;
    if (!entry)
      continue;
    const TensorFile &file = entry.mapped();
    if (input.isSequence && !file.list)
      return makeError(
          "{0}: this is a tensor, but input \"{1}\" is a sequence; pass --length {1}=N, "
          "and --input {1}.0=FILE and so on",
          file.path, input.name);
    TensorList list = file.list.value_or(TensorList{{file.tensor}});
    boundLengths[input.name] =
        list.isNone && input.isOptional ? std::nullopt : std::optional(std::ssize(list.tensors));
    for (auto [position, tensor] : llvm::enumerate(list.tensors)) {
      std::string name = input.isSequence ? getElementName(input.name, position) : input.name;
      given[name] = {file.path, name, tensor};
      boundShapes[name] = llvm::to_vector(tensor.getShape());
    }
  }
  return llvm::Error::success();
}

llvm::Error Session::import(InputReader read) {
  ImportOptions specialization = options->import;
  specialization.dims.insert(rankDims.begin(), rankDims.end());
  specialization.constants = boundConstants;
  specialization.isForGradients = options->wantsGradients();
  specialization.roundsActivations = !options->wantsGradients() && options->derivatives.empty();
  for (const auto &[name, path] : options->constantFiles) {
    llvm::Expected<TensorFile> file = readTensorFile(path);
    if (double number = 0; !file && llvm::to_float(path, number))
      return makeError("{0}; --const takes a file, so save the value with numpy.save()",
                       llvm::toString(file.takeError()));
    if (!file)
      return file.takeError();
    specialization.constants[name] = file->tensor;
  }

  auto bindConstants = [&](std::unique_ptr<ConstantsNeededError> needed) -> llvm::Error {
    if (read && !specialized)
      if (llvm::Error error = read(needed->getAllInputs()).moveInto(given))
        return error;
    for (const std::string &name : needed->getInputs()) {
      auto file = given.extract(name);
      if (!file)
        return {std::move(needed)};
      printNote("input \"" + name + "\" must be known at compile time, so it is bound to " +
                file.mapped().path);
      specialization.constants[name] = boundConstants[name] = file.mapped().tensor;
    }
    specialized = true;
    return llvm::Error::success();
  };

  auto bindLists = [&](const LengthsNeededError &needed) { return bindLengths(needed, read); };

  // Each round binds at least one more input, which may let the importer see the need for others.
  while (!module) {
    specialization.asksForLengths = read && !specialized;
    specialization.lengths.insert(boundLengths.begin(), boundLengths.end());
    specialization.shapes.insert(boundShapes.begin(), boundShapes.end());
    std::unique_ptr<mlir::MLIRContext> context = createContext();
    if (ImportResult imported = importModel(options->model, *context, specialization)) {
      module = imported->release();
      llvm::BuryPointer(std::move(context));
    } else if (llvm::Error error =
                   llvm::handleErrors(imported.takeError(), bindConstants, bindLists)) {
      return error;
    }
  }
  if (llvm::Error error = checkStage())
    return error;
  if (!options->evaluation.empty())
    if (llvm::Error error = importEvaluation(specialization))
      return error;
  if (llvm::Error error = loadWeights())
    return error;
  if (options->weightBits)
    if (llvm::Error error = quantizeFrozenWeights(module, *options))
      return error;
  if (options->quantizesActivations)
    quantizeActivations(module);
  if (llvm::Error error = buildDerivativesIn(module, *options))
    return makeError("{0}: {1}", options->model, llvm::toString(std::move(error)));
  if (llvm::Error error = describeModel())
    return error;
  if (stateDict && options->wantsGradients() && !module->hasAttr(stateDictAttribute)) {
    StringRef triple = options->pipeline.target.triple;
    stateDict->record(module, gradientNames,
                      !triple.empty() &&
                          llvm::Triple(llvm::Triple::normalize(triple)).isOSUnknown());
  }
  if (!options->convertsWeights())
    stateDict.reset();
  return llvm::Error::success();
}

llvm::Error Session::loadWeights() {
  bool isNeeded =
      !options->checkpoints.empty() || options->wantsGradients() || options->convertsWeights();
  if (!isNeeded || getStage(module) != Stage::Import)
    return llvm::Error::success();
  if (llvm::Error error =
          StateDict::of(module, options->model, options->import.signature).moveInto(stateDict))
    return error;
  for (const std::string &path : options->checkpoints) {
    llvm::Expected<SavedWeights> saved = SavedWeights::read(path, options->pipeline.name);
    llvm::Expected<std::vector<std::string>> unused =
        saved ? saved->bakeInto(module, *stateDict) : saved.takeError();
    if (!unused)
      return unused.takeError();
    if (!unused->empty())
      printNote(path + ": the model has no weight for " + listNames(*unused));
    // A saved stage may have one, with the earlier values.
    module->removeAttr(stateDictAttribute);
  }
  return llvm::Error::success();
}

llvm::Error Session::importEvaluation(const ImportOptions &specialization) {
  const std::string &path = options->evaluation;
  ImportResult imported = importModel(path, *module.getContext(), specialization);
  if (!imported)
    return imported.takeError();
  if (sources.empty())
    sources = listFiles(path, **imported);
  if (llvm::Error error = addEvaluation(module, **imported))
    return makeError("{0}: {1}", path, llvm::toString(std::move(error)));
  return llvm::Error::success();
}

llvm::Error Session::checkStage() const {
  Stage stage = getStage(module);
  StringRef late = stage >= Stage::Layout     ? options->flagBeforeLayout
                   : stage >= Stage::Simplify ? StringRef(options->flagBeforeSimplify)
                                              : "";
  if (stage > Stage::Import && options->wantsGradients() && !findFunction(module, Role::Forward))
    late = "--grad";
  if (stage > Stage::Import && options->quantizesActivations)
    late = "--precision int8";
  if (!late.empty())
    return makeError("{0}: it is too late for {1} after the stage {2}; give it with --emit",
                     options->model, late, stringifyStage(stage));
  return llvm::Error::success();
}

llvm::Expected<ModuleOp> Session::getSource() const {
  if (ModuleOp source = findSource(module); source && findFunction(source))
    return source;
  return makeError("{0}: this needs the model as it was imported, and the file has only the stage "
                   "{1}; save it with `tenon compile --emit {1} -o NAME.mlir`",
                   options->model, stringifyStage(getStage(module)));
}

llvm::Error Session::describeModel() {
  if (llvm::Error error = chooseTypicalDims(module, options->pipeline))
    return error;
  for (const std::string &dim : getInterface(module, "").dims)
    typicalDims[dim] = estimate(Expr::symbol(dim), module);
  if (options->wantsGradients()) {
    llvm::Expected<ModuleOp> source = getSource();
    if (llvm::Error error =
            source ? inModel(options->model, makeObjective(*source, options->pipeline.gradient))
                         .moveInto(objective)
                   : source.takeError())
      return error;
    if (FuncOp forward = findFunction(module, Role::Forward)) {
      Gradient stored = readGradient(forward);
      if (stored.targets != objective->layout.targets ||
          stored.sources != objective->layout.sources)
        return makeError(
            "{0}: it has other gradients; give the --grad and --loss that it was saved with",
            options->model);
    }
  }
  Signature signature = getSignature(objective ? *objective->function : findFunction(module));
  if (objective) {
    const Gradient &layout = objective->layout;
    markStates(signature, layout,
               signature.inputs.size() - layout.parameters.size() - layout.states.size());
  }
  ports = signature.inputs;
  // Compiling frees the module's bytes, and the first values are needed after that.
  for (Port &port : ports)
    if (std::optional<HostTensor> &first = port.initial)
      first = HostTensor::from(first->getElementType(), first->getShape(), first->getBytes());
  outputNames = getNames(signature.outputs);
  gradientNames.clear();
  if (objective) {
    for (auto [position, target] : llvm::enumerate(objective->layout.targets)) {
      gradientPositions.insert(position);
      gradientNames.push_back(ports[target].name);
    }
    ports.resize(ports.size() - objective->layout.parameters.size());
  }
  // Only `check` has more use for these copies of the weights.
  if (options->command != Command::Check)
    objective.reset();
  return llvm::Error::success();
}

llvm::Error Session::replaceInputs(InputReader read) {
  return read(getNames(ports)).moveInto(given);
}

Tensors Session::completeArguments(FuncOp function, ArrayRef<HostTensor> inputs) const {
  Tensors arguments(inputs);
  if (objective)
    llvm::append_range(arguments, objective->layout.parameters);
  if (mlir::BlockArgument seed = findSeed(function)) {
    uint32_t words[] = {llvm::Lo_32(options->run.seed), llvm::Hi_32(options->run.seed), 0, 0};
    arguments.insert(arguments.begin() + seed.getArgNumber(),
                     HostTensor::from<uint32_t>(ElementType::U32, std::ssize(words), words));
  }
  return arguments;
}

llvm::Expected<Tensors> Session::evaluate(ArrayRef<HostTensor> inputs) {
  showProgress("running the reference evaluator", 0, 0);
  llvm::Expected<ModuleOp> source = getSource();
  if (!source)
    return source.takeError();
  FuncOp function = objective ? *objective->function : findFunction(*source);
  Tensors arguments = completeArguments(function, inputs);
  llvm::Expected<Tensors> outputs = tenon::evaluate(function, arguments);
  clearProgress();
  // An output may share the bytes of a weight, which compiling frees.
  if (outputs)
    for (HostTensor &tensor : *outputs)
      tensor = HostTensor::from(tensor.getElementType(), tensor.getShape(), tensor.getBytes());
  return inModel(options->model, std::move(outputs));
}

llvm::Expected<Runner &> Session::getRunner() {
  if (!library) {
    objective.reset();
    llvm::Expected<Library> compiled =
        Library::compile(std::exchange(module, nullptr), options->pipeline);
    clearProgress();
    if (llvm::Error error = std::move(compiled).moveInto(library))
      return error;
  }
  if (!runner)
    if (llvm::Error error = Runner::create(*library, options->run).moveInto(runner))
      return error;
  return *runner;
}

llvm::Expected<Tensors> Session::run(ArrayRef<HostTensor> inputs) {
  if (options->reference)
    return evaluate(inputs);
  llvm::Expected<Runner &> compiled = getRunner();
  if (!compiled)
    return compiled.takeError();
  return inModel(options->model, compiled->run(inputs));
}

llvm::Expected<Derivatives> Session::differentiate(ArrayRef<HostTensor> inputs,
                                                   ArrayRef<TensorFile> cotangents) {
  llvm::Expected<Runner &> compiled = getRunner();
  if (!compiled)
    return compiled.takeError();
  gradientRunner = std::make_unique<GradientRunner>(*compiled);
  llvm::Expected<Derivatives> results = gradientRunner->run(inputs, cotangents);
  if (results)
    results->gradients = llvm::map_to_vector(
        gradientPositions, [&](size_t position) { return results->gradients[position]; });
  return inModel(options->model, std::move(results));
}

llvm::Error Session::repeat(int64_t count) {
  return gradientRunner ? gradientRunner->repeat(count) : runner->repeat(count);
}

} // namespace tenon
