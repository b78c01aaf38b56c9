// Builds @main around an importer's ops, and gathers the faults of a model into one error.
#include "compiler/import/ModelBuilder.h"

#include "compiler/dialect/Constants.h"
#include "compiler/dialect/Seed.h"
#include "compiler/dialect/Sizes.h"
#include "compiler/import/NumPyNames.h"
#include "compiler/import/Outputs.h"
#include "compiler/import/SliceHoisting.h"
#include "compiler/import/States.h"

#include "mlir/IR/Verifier.h"

#include <set>

namespace tenon {
namespace {

std::string quoteAll(ArrayRef<std::string> names) {
  return llvm::join(llvm::map_range(names, [](auto &name) { return '"' + name + '"'; }), ", ");
}

std::string describe(ArrayRef<InputDeclaration::Extent> shape) {
  auto describeExtent = [](const InputDeclaration::Extent &extent) {
    return extent.size ? std::to_string(*extent.size) : extent.name.empty() ? "?" : extent.name;
  };
  return "[" + llvm::join(llvm::map_range(shape, describeExtent), ", ") + "]";
}

/// The numbers of the arguments whose elements `value` depends on, in ascending order; but nothing
/// if it comes from a loop, which fixing them would not get around.
std::optional<std::set<unsigned>> findArgumentsBehind(Value value) {
  std::set<unsigned> arguments;
  llvm::SetVector<Value> reached;
  reached.insert(value);
  for (size_t next = 0; next < reached.size(); ++next) {
    value = reached[next];
    Operation *op = value.getDefiningOp();
    if (op ? isa<LoopOp>(op) : !isa<FuncOp>(value.getParentBlock()->getParentOp()))
      return std::nullopt;
    if (!op) {
      arguments.insert(cast<mlir::BlockArgument>(value).getArgNumber());
      continue;
    }
    op->walk([&](Operation *inner) { reached.insert_range(inner->getOperands()); });
    if (isa<DimsOp>(op))
      op->getParentOfType<FuncOp>().walk([&](SizeOp size) {
        if (Sizes(size).occurIn(op))
          reached.insert(size.getValue());
      });
  }
  return arguments;
}

} // namespace

ModelBuilder::ModelBuilder(mlir::MLIRContext &context, StringRef path, const ImportOptions &options)
    : path(path), options(options), builder(&context, &budget),
      graph(builder, builder.getUnknownLoc()), module(ModuleOp::create(builder.getUnknownLoc())) {
  builder.setInsertionPointToEnd(module->getBody());
  function = FuncOp::create(builder, module->getLoc(), "main", builder.getFunctionType({}, {}));
  builder.setInsertionPointToEnd(function.addEntryBlock());
}

void ModelBuilder::enforce(Operation *op, const reference::Premise &premise) {
  mlir::OpBuilder after(op->getContext());
  after.setInsertionPointAfter(op);
  Shape open = premise.getConditions();
  llvm::erase_if(open, [&](const Expr &condition) {
    return provablyNonNegative(withCounterRanges(condition, op->getBlock()));
  });
  if (!open.empty())
    RequireOp::create(after, op->getLoc(), open, premise.fault.str(), premise.value);
}

void ModelBuilder::locate(StringRef name, StringRef kind) {
  budget.countBytes(name.size() + kind.size());
  graph.setLocation(getNodeLocation(builder.getContext(), name, kind));
}

bool ModelBuilder::mayGoOn() {
  if (llvm::Error excess = budget.check()) {
    report(llvm::toString(std::move(excess)));
    hasGivenUp = true;
  }
  return !hasGivenUp;
}

std::optional<ArrayRef<int64_t>> ModelBuilder::getGivenShape(const std::string &input) const {
  if (auto constant = options.constants.find(input); constant != options.constants.end())
    return constant->second.getShape();
  if (auto shape = options.shapes.find(input); shape != options.shapes.end())
    return shape->second;
  return std::nullopt;
}

void ModelBuilder::checkOptionNames(ArrayRef<InputDeclaration> inputs, ArrayRef<std::string> lists,
                                    const llvm::StringSet<> &dimNames) {
  auto check = [&](StringRef flag, auto &given, StringRef kind, ArrayRef<std::string> names) {
    for (const std::string &name : llvm::make_first_range(given))
      if (!llvm::is_contained(names, name))
        report(llvm::formatv("{0} names \"{1}\", which is not one of the model's {2}: {3}", flag,
                             name, kind, names.empty() ? "it has none" : quoteAll(names)));
  };
  auto names = llvm::map_to_vector(inputs, [](auto &input) { return input.name; });
  check("--shape", options.shapes, "inputs", names);
  check("--const", options.constants, "inputs", names);
  check("--length", options.lengths, "sequences and optionals", lists);
  names = llvm::map_to_vector(dimNames.keys(), [](StringRef name) { return name.str(); });
  llvm::sort(names);
  check("--dim", options.dims, "dynamic dimensions", names);
}

/// A shape that is given for one input also fixes its named dimensions in all the others.
void ModelBuilder::bindGivenShape(const InputDeclaration &input, DimBindings &bindings) {
  std::optional<ArrayRef<int64_t>> given = getGivenShape(input.name);
  if (!given || !input.shape)
    return;
  auto reportMismatch = [&](const Twine &detail) {
    report("input \"" + input.name + "\" is declared as " + describe(*input.shape) +
           " but was given the shape " + toString(toShape(*given)) + detail);
  };
  if (given->size() != input.shape->size())
    return reportMismatch("");
  for (auto [size, extent] : llvm::zip(*given, *input.shape)) {
    if (extent.size && *extent.size != size)
      return reportMismatch("");
    if (!extent.size && !extent.name.empty())
      if (int64_t bound = bindings.emplace(extent.name, size).first->second; bound != size)
        return reportMismatch(", while " + extent.name + " is " + Twine(bound) + " elsewhere");
  }
}

Value ModelBuilder::addInput(const InputDeclaration &input, const DimBindings &bindings,
                             llvm::StringSet<> &dimNames) {
  auto reject = [&](const Twine &message) {
    report("input \"" + input.name + "\"" + message);
    return Value();
  };
  Shape shape;
  if (std::optional<ArrayRef<int64_t>> given = getGivenShape(input.name)) {
    shape = toShape(*given);
  } else if (!input.shape) {
    return reject(" has no declared rank; give its shape with --shape " + input.name + "=AxBxC");
  } else {
    for (auto [axis, extent] : llvm::enumerate(*input.shape)) {
      std::string name = extent.name;
      if (!extent.size && name.empty())
        for (name = input.name + "_dim" + std::to_string(axis); !dimNames.insert(name).second;)
          name += '_';
      auto bound = bindings.find(name);
      shape.push_back(extent.size               ? Expr(*extent.size)
                      : bound != bindings.end() ? Expr(bound->second)
                                                : Expr::symbol(name));
    }
  }
  if (int64_t(shape.size()) > maxInterfaceRank)
    return reject(" has rank " + Twine(shape.size()) + "; the limit is " + Twine(maxInterfaceRank));
  auto type = TensorType::get(builder.getContext(), input.type, shape);
  if (llvm::Error error = checkType(type))
    return reject(": " + llvm::toString(std::move(error)));

  Location location = getNodeLocation(builder.getContext(), input.name, "input");
  if (auto constant = options.constants.find(input.name); constant != options.constants.end()) {
    if (ElementType given = constant->second.getElementType(); given != input.type)
      return reject(" cannot take its --const: " +
                    explainWrongType(given, "the input", input.type));
    return createConstant(builder, location, constant->second);
  }
  if (TensorType wanted = getSeedType(builder.getContext()); input.name == seedName)
    return type == wanted ? getOrAddSeed(graph)
                          : reject(" stands for the context's seed, so it must be " + wanted.str());
  inputNames.push_back(input.name);
  return function.front().insertArgument(inputNames.size() - 1, type, location);
}

SmallVector<Value> ModelBuilder::addInputs(ArrayRef<InputDeclaration> inputs,
                                           ArrayRef<std::string> lists) {
  DimBindings bindings = options.dims;
  llvm::StringSet<> names, dimNames;
  for (const InputDeclaration &input : inputs) {
    if (!names.insert(input.name).second)
      report("two inputs are named \"" + input.name + "\"");
    bindGivenShape(input, bindings);
    if (input.shape)
      for (const InputDeclaration::Extent &extent : *input.shape)
        if (!extent.size && !extent.name.empty())
          dimNames.insert(extent.name);
  }
  SmallVector<Value> values;
  for (const InputDeclaration &input : inputs)
    values.push_back(addInput(input, bindings, dimNames));
  checkOptionNames(inputs, lists, dimNames);
  for (StringRef name : dimNames.keys())
    if (!options.maxDims.contains(name.str()))
      nameableDims.insert(name);
  return values;
}

Value ModelBuilder::addWeight(StringRef name, const HostTensor &tensor) {
  ConstantOp constant =
      createConstant(builder, getNodeLocation(builder.getContext(), name, "weight"), tensor);
  constant.setWeight(name);
  return constant;
}

Value ModelBuilder::addState(StringRef name, ElementType type, ShapeRef shape) {
  auto tensor = TensorType::get(builder.getContext(), type, shape);
  if (llvm::Error error = checkType(tensor))
    return graph.fail(std::move(error));
  if (!getStaticShape(shape) || std::ssize(shape) > maxInterfaceRank)
    return graph.fail("state \"{0}\" is {1}, but needs a fixed shape of rank {2} at most", name,
                      tensor.str(), maxInterfaceRank);
  inputNames.push_back(name.str());
  Value state = function.front().insertArgument(
      inputNames.size() - 1, tensor, getNodeLocation(builder.getContext(), name, "state"));
  return nextStates[state] = state;
}

Value ModelBuilder::addState(StringRef name, const HostTensor &initial) {
  initialStates[name] = createElements(builder.getContext(), initial);
  return addState(name, initial.getElementType(), toShape(initial.getShape()));
}

Value ModelBuilder::nameLongExtents(Value value) {
  return graph.refine(value, llvm::map_to_vector<4>(shapeOf(value), [&](const Expr &extent) {
                        return sizeIfLong(nameIfLong(extent));
                      }));
}

Expr ModelBuilder::sizeIfLong(const Expr &extent) {
  // A size cannot leave the region that defines it.
  if (!isLong(extent) || builder.getBlock() != &function.front() || graph.hasFailed())
    return extent;
  if (auto found = longSizes.find(extent); found != longSizes.end())
    return found->second;
  Sizes sizes(function);
  if (!sizes.occurIn(extent))
    return extent;
  std::optional<Expr> limit;
  if (Expr most = sizes.getUpperBound(extent); !sizes.occurIn(most))
    limit = nameIfLong(most);
  return longSizes[extent] = graph.size(graph.dim(max(extent, 0)), limit, "extent");
}

void ModelBuilder::discard(Operation *op) {
  op->dropAllReferences();
  op->remove();
  discarded.emplace_back(op);
}

void ModelBuilder::report(const Twine &message) {
  if (hasGivenUp)
    return;
  hasGivenUp = std::ssize(faults) == maxFaultCount;
  std::string line = (path + ": " + (hasGivenUp ? "there are more faults" : message)).str();
  // A name must not break the rule of one line a fault, or send commands to a terminal.
  std::ranges::replace_if(line, [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  faults.push_back(std::move(line));
}

void ModelBuilder::reportAtNode(const Twine &message) {
  std::string node = describeNode(graph.getLocation());
  report(node + (node.empty() ? "" : ": ") + message);
}

bool ModelBuilder::reportGraphError() {
  std::optional<std::string> error = graph.takeError();
  if (error)
    reportAtNode(*error);
  return error.has_value();
}

void ModelBuilder::reportUnknownValue(Value value, const Twine &role) {
  std::string message = (role + " must be known at compile time, but ").str();
  std::optional<std::set<unsigned>> arguments = findArgumentsBehind(value);
  if (!arguments)
    return reportAtNode(message + "is computed by a loop");
  if (arguments->contains(inputNames.size()))
    return reportAtNode(message + "depends on random numbers");
  std::vector<std::string> names;
  for (unsigned argument : *arguments) {
    neededArguments.insert(argument);
    names.push_back(inputNames[argument]);
  }
  if (names.empty())
    return reportAtNode(message + "cannot be worked out, or takes too long to; if it depends on "
                                  "dynamic dimensions, fix them with --dim or --shape");
  curableFaultCount += std::ssize(faults) < maxFaultCount && !hasGivenUp;
  message += (names.size() == 1 ? "depends on the input " : "depends on the inputs ") +
             quoteAll(names) + "; pass";
  for (const std::string &name : names)
    message += " --const " + name + "=FILE";
  reportAtNode(message);
}

llvm::Error ModelBuilder::takeFaults() {
  std::string text = llvm::join(faults, "\n");
  if (curableFaultCount < faults.size())
    return llvm::createStringError(text);
  std::vector<std::string> names;
  for (unsigned argument : neededArguments)
    names.push_back(inputNames[argument]);
  return llvm::make_error<ConstantsNeededError>(std::move(names), inputNames, std::move(text));
}

Value ModelBuilder::findOutput(StringRef name, Lookup lookup) {
  std::optional<Value> value = lookup(name);
  if (!value && options.outputs.empty()) {
    report("nothing defines the output \"" + name + "\"");
    return {};
  }
  auto [tensor, subscript] = splitSubscript(name);
  if (!value && !subscript.empty()) {
    value = lookup(tensor);
    if (value && *value) {
      reportGraphError();
      locate(name, "output");
      value = applySubscript(graph, *value, subscript);
      if (std::optional<std::string> error = graph.takeError()) {
        report("--output-tensor \"" + name + "\": " + *error);
        return {};
      }
      slicedOutputs.insert(name);
    }
  }
  if (!value)
    report("--output-tensor names \"" + tensor + "\", which " +
           (tensor.contains('*') ? "matches no" : "is not a") + " tensor of the model");
  else if (*value && rankOf(*value) > maxInterfaceRank)
    report(llvm::formatv("output \"{0}\" has rank {1}; the limit is {2}", name, rankOf(*value),
                         maxInterfaceRank));
  return value.value_or(Value());
}

ImportResult ModelBuilder::finish(ArrayRef<std::string> chosen, Lookup lookup) {
  std::vector<std::string> outputNames = chosen;
  if (outputNames.empty())
    report("the model has no outputs");
  if (!options.outputs.empty())
    for (const std::string &next : listNextValues(inputNames, options))
      if (!llvm::is_contained(outputNames, next) && lookup(next))
        outputNames.push_back(next);
  SmallVector<Value> outputs;
  for (const std::string &name : outputNames)
    outputs.push_back(findOutput(name, lookup));
  for (const auto &[name, limit] : options.maxSizes)
    if (std::optional<Value> value = lookup(name); !value)
      report("--max-size names \"" + name + "\", which is not a tensor of the model");
    else if (*value && !hasFaults() && !limitSizes(graph, *value, name, limit))
      report(llvm::formatv(
          "--max-size names \"{0}\", which is {1}, and has no extent that depends on data", name,
          typeOf(*value).str()));
  reportGraphError();
  if (!mayGoOn() || hasFaults())
    return takeFaults();
  SmallVector<StatePair> states;
  if (llvm::Error error = matchStates(inputNames, outputNames, options).moveInto(states)) {
    report(llvm::toString(std::move(error)));
    return takeFaults();
  }
  for (auto [state, next] : nextStates)
    if (auto argument = dyn_cast<mlir::BlockArgument>(state)) {
      states.emplace_back(argument.getArgNumber(), outputs.size());
      outputs.push_back(next);
      outputNames.push_back(inputNames[argument.getArgNumber()] + "_next");
    }

  mlir::Block &body = function.front();
  mlir::func::ReturnOp::create(builder, function.getLoc(), outputs);
  function.setType(builder.getFunctionType(body.getArgumentTypes(), ValueRange(outputs)));
  auto nameAll = [&](ArrayRef<std::string> names) {
    return llvm::map_to_vector(names, [&](const std::string &name) {
      return builder.getDictionaryAttr({{nameAttribute, builder.getStringAttr(name)}});
    });
  };
  std::vector<std::string> argumentNames = inputNames;
  argumentNames.resize(body.getNumArguments(), seedName.str());
  function.setAllArgAttrs(nameAll(argumentNames));
  function.setAllResultAttrs(nameAll(outputNames));
  for (auto [position, name] : llvm::enumerate(inputNames))
    if (mlir::ElementsAttr initial = initialStates.lookup(name))
      function.setArgAttr(position, initialAttribute, initial);
  for (auto [position, name] : llvm::enumerate(outputNames))
    if (mlir::ArrayAttr names = labels.lookup(name))
      function.setResultAttr(position, labelsAttribute, names);
  if (llvm::Error error = declareStates(function, states, options)) {
    report(llvm::toString(std::move(error)));
    return takeFaults();
  }
  do {
    // Backwards, so that users go before what they use.
    SmallVector<Operation *> ops;
    body.walk<mlir::WalkOrder::PreOrder>([&](Operation *op) { ops.push_back(op); });
    for (Operation *op : llvm::reverse(ops))
      if (mlir::isOpTriviallyDead(op))
        op->erase();
  } while (eraseUnusedSizes(function));
  hoistSlices(function, slicedOutputs);
  namer.declare(function);

  mlir::ScopedDiagnosticHandler handler(builder.getContext(), [&](mlir::Diagnostic &diagnostic) {
    graph.setLocation(diagnostic.getLocation());
    reportAtNode(diagnostic.str());
  });
  if (failed(mlir::verify(*module)))
    return takeFaults();
  return std::move(module);
}

} // namespace tenon
