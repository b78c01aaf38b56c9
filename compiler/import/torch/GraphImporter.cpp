// PyTorch has worked out every shape, with a prover that knows the export's guards. Each result
// takes the extents that it declares, and a call checks any that differ from Tenon's own.
#include "compiler/import/torch/GraphImporter.h"

namespace tenon::torch {

GraphImporter::GraphImporter(ModelBuilder &model, const Program &program)
    : model(model), graph(model.getGraph()) {
  for (const Range &range : program.ranges)
    ranges[range.formula] = range;
}

//===--- Symbols ---===//

void GraphImporter::bind(StringRef symbol, const Expr &value) {
  symbols[symbol] = value;
  evaluated.clear();
}

Number GraphImporter::findSymbol(StringRef symbol) const {
  auto found = symbols.find(symbol);
  return found == symbols.end() ? Number() : Number(found->second);
}

/// Arithmetic in floats may come back to an integer that has a formula.
Number GraphImporter::findFormula(const Number &number) {
  if (number.formula || !number || number.getType() != ElementType::I64)
    return number;
  std::optional<Shape> known = model.getKnownValues().getExprs(number.value);
  return known ? known->front() : number;
}

std::optional<Expr> GraphImporter::evaluate(const Formula &formula) {
  if (formula.text.empty())
    return formula.number;
  auto [entry, isNew] = evaluated.try_emplace(formula.text);
  if (isNew && !graph.hasFailed()) {
    Number number = evaluateFormula(
        graph, formula.text,
        {[&](StringRef symbol) { return findSymbol(symbol); }, [](auto...) { return Number(); }});
    number = graph.takeError() ? Number() : findFormula(number);
    if (number.formula && !number.isTruth)
      entry->second = model.nameIfLong(*number.formula);
  }
  return entry->second;
}

Shape GraphImporter::evaluateAll(ArrayRef<Formula> formulas) {
  return llvm::map_to_vector<4>(formulas, [&](const Formula &formula) {
    std::optional<Expr> value = evaluate(formula);
    if (!value)
      graph.fail("it needs the value of {0}, which cannot be worked out", formula.text);
    return value.value_or(1);
  });
}

//===--- Names ---===//

Value GraphImporter::adoptDeclaration(Value value, const Declaration &declared) {
  if (llvm::Error error = declared.check())
    return graph.fail(std::move(error));
  if (rankOf(value) != std::ssize(declared.sizes))
    return graph.fail("it gives {0}, but the archive declares rank {1}", typeOf(value).str(),
                      declared.sizes.size());
  Shape shape(shapeOf(value));
  for (auto [axis, extent, formula] : llvm::enumerate(shape, declared.sizes))
    if (std::optional<Expr> stated = evaluate(formula)) {
      graph.unify(extent, *stated,
                  "axis " + Twine(axis) + " has extent {0}, but the export took it to be {1}");
      extent = *stated;
    } else if (StringRef symbol = matchSymbol(formula.text); !symbol.empty()) {
      bind(symbol, extent);
    }
  if (graph.hasFailed())
    return value;
  return model.nameLongExtents(graph.refine(graph.convert(value, *declared.type), shape));
}

Number GraphImporter::adoptDeclaration(Number number, ElementType type, const Formula &formula) {
  if (!number.formula || number.getType() != type)
    number = graph.convert(graph.reshape(number.toTensor(graph), {}), type);
  number = findFormula(number);
  StringRef symbol = matchSymbol(formula.text);
  if (type != ElementType::I64 || symbol.empty() || symbols.contains(symbol) || graph.hasFailed())
    return number;
  // What the model has said not to be negative is most likely an extent.
  if (Range range = ranges.lookup(symbol); !number.formula && range.low >= 0) {
    std::optional<Shape> bounded = model.getDataExtents().getExprs(number.value);
    bool hasLimit = range.high && *range.high < INT32_MAX;
    number = bounded    ? bounded->front()
             : hasLimit ? graph.size(number.value, *range.high, "count")
                        : model.getDataExtents().getUnboundedExprs(number.value).front();
  }
  if (number.formula)
    bind(symbol, *number.formula);
  return number;
}

Item GraphImporter::define(Scope &scope, StringRef name, Item item) {
  if (auto number = scope.graph.numbers.find(name); item && number != scope.graph.numbers.end()) {
    item = adoptDeclaration(item.tensor ? read(item) : Number(item), number->second.first,
                            number->second.second);
  } else if (item && !item.tensor) {
    const Declaration *declared = scope.findDeclaration(name);
    item = declared ? adoptDeclaration(item.toTensor(graph), *declared)
                    : graph.fail("the archive does not declare \"{0}\"", name);
    item.tensor = &tensors.emplace_back(item.value, declared);
  }
  return scope.items[name] = graph.hasFailed() ? Item() : item;
}

Item GraphImporter::resolve(Scope &scope, const Argument &argument) {
  switch (argument.kind) {
  case Argument::Bool:
    return Number(argument.integer - 1, /*isTruth=*/true);
  case Argument::Int:
    return Number(argument.integer);
  case Argument::Float:
    return graph.scalar(ElementType::F64, argument.real);
  case Argument::Complex:
    return graph.map(Function::Complex,
                     {graph.scalar(ElementType::F64, argument.real), argument.imaginary});
  case Argument::Name:
    break;
  default:
    return graph.fail("one of its arguments must be a tensor or a number, and is not");
  }
  auto found = scope.items.find(argument.text);
  if (found == scope.items.end())
    return graph.fail("nothing defines \"{0}\"", argument.text);
  hasMetFailure |= !found->second;
  return found->second ? found->second : Item(graph.fail(""));
}

Value GraphImporter::read(const Item &item) {
  if (!item)
    return graph.fail("it needs a tensor where it has None");
  return item.tensor ? item.tensor->read() : item.toTensor(graph);
}

bool GraphImporter::isUsed(const Scope &scope, const Argument &output) const {
  return output.kind == Argument::Name &&
         (scope.graph.usedNames.contains(output.text) ||
          llvm::is_contained(model.getOptions().outputs, output.text));
}

//===--- Calls ---===//

/// Whether two tensors list the same addresses in the same order, if they share their memory. An
/// operator that gives a view where it can has then given one.
bool GraphImporter::hasSameOrder(const Declaration *a, const Declaration *b) {
  auto listRuns = [&](const Declaration &declared) {
    auto estimate = [&](const Formula &formula) {
      return uint64_t(evaluate(formula).value_or(genericExtent).evaluateAt(genericExtent));
    };
    SmallVector<std::pair<uint64_t, uint64_t>> runs{{0, estimate(declared.offset)}};
    for (auto [size, stride] : llvm::zip(declared.sizes, declared.strides)) {
      uint64_t extent = estimate(size), step = estimate(stride);
      if (extent != 1 && runs.size() > 1 && runs.back().second == extent * step)
        runs.back() = {runs.back().first * extent, step};
      else if (extent != 1)
        runs.emplace_back(extent, step);
    }
    return runs;
  };
  return a && b && a->type == b->type && listRuns(*a) == listRuns(*b);
}

void GraphImporter::defineViews(Scope &scope, const Call &call, const Lookup &found, Tensor &parent,
                                const Results &results) {
  for (auto [position, output] : llvm::enumerate(call.outputs)) {
    const Declaration *declared = scope.findDeclaration(output.text);
    if (!declared || position >= results.size() || !results[position].value) {
      graph.fail("it does not give the results that the archive declares");
      return;
    }
    auto finish = [this, declared, isDetached = !recordsGradients](Value view) {
      return adoptDeclaration(isDetached ? graph.detach(view) : view, *declared);
    };
    auto view = [=, this, &scope, &call, index = position](Value whole) {
      Node node(*this, scope, call, found.name, whole);
      Results again = found.row->import(graph, node);
      return index < again.size() ? finish(again[index].value) : graph.fail("");
    };
    Item item = finish(results[position].value);
    item.tensor = &tensors.emplace_back(item.value, declared, parent, view);
    define(scope, output.text, item);
  }
}

void GraphImporter::importOperator(Scope &scope, const Call &call, const Lookup &found) {
  Tensor *first = nullptr;
  if (!call.inputs.empty() && call.inputs[0].second.kind == Argument::Name)
    first = resolve(scope, call.inputs[0].second).tensor;
  Aliasing aliasing = first && !found.isCopy ? found.row->aliasing : Aliasing::None;
  bool readsMemory = first && found.row->aliasing == Aliasing::Memory;
  if (readsMemory)
    first = &first->getOwner();
  Node node(*this, scope, call, found.name, readsMemory ? first->read() : Value());
  Results results = found.row->import(graph, node);

  // The results go to `self`, or to as many last arguments, or else to new tensors.
  SmallVector<Tensor *> targets;
  if (found.isInPlace && aliasing == Aliasing::None)
    targets.push_back(first);
  else if (found.hasOut && call.inputs.size() > call.outputs.size())
    for (const auto &[name, out] : ArrayRef(call.inputs).take_back(call.outputs.size())) {
      node.ignore(name);
      targets.push_back(resolve(scope, out).tensor);
    }
  node.refuseUnread();
  if (graph.hasFailed())
    return;
  if (aliasing != Aliasing::None &&
      (aliasing != Aliasing::IfPossible ||
       (!node.hasCopied() && !call.outputs.empty() &&
        hasSameOrder(first->declaration, scope.findDeclaration(call.outputs[0].text)))))
    return defineViews(scope, call, found, *first, results);

  results.resize(std::max({results.size(), call.outputs.size(), targets.size()}));
  for (auto [result, target] : llvm::zip(results, targets)) {
    if (!target || !result) {
      graph.fail("it has no tensor to write to");
      return;
    }
    // An `out` of another shape is resized, which gives it new memory.
    if (found.hasOut && typeOf(target->read()).getShape() != shapeOf(read(result)))
      continue;
    target->write(model, read(result), recordsGradients);
    result = target->read();
    result.tensor = target;
  }
  for (auto [position, output] : llvm::enumerate(call.outputs)) {
    Item &result = results[position];
    if (!result && isUsed(scope, output))
      graph.fail("its result {0} is not supported", position);
    if (!recordsGradients && result.value && !result.tensor)
      result.value = graph.detach(result.value);
    if (result && output.kind == Argument::Name)
      define(scope, output.text, result);
  }
}

void GraphImporter::importArithmetic(Scope &scope, const Call &call) {
  SmallVector<Number> operands;
  for (const Argument &input : llvm::make_second_range(call.inputs))
    for (const Argument &each : input.kind == Argument::List ? ArrayRef(input.list) : input) {
      Item item = resolve(scope, each);
      operands.push_back(item.tensor ? read(item) : Number(item));
    }
  Number result = applyFunction(graph, call.target.rsplit('.').second, operands);
  if (!result || call.outputs.size() != 1)
    graph.fail("this function of Python is not supported");
  else if (call.outputs[0].kind == Argument::Name)
    define(scope, call.outputs[0].text, result);
}

void GraphImporter::importCall(Scope &scope, const Call &call) {
  StringRef target = call.target;
  bool isOperator = target.consume_front("torch.ops.");
  model.locate(call.name, isOperator ? target : call.target);
  hasMetFailure = false;
  if (!isOperator)
    importArithmetic(scope, call);
  else if (llvm::Expected<Lookup> found = findOperator(target))
    importOperator(scope, call, *found);
  else
    graph.fail(found.takeError());
  if (!graph.hasFailed())
    return;
  if (hasMetFailure && model.hasFaults())
    graph.takeError();
  model.reportGraphError();
  for (const Argument &output : call.outputs)
    scope.items[output.text] = {};
}

void GraphImporter::importCalls(Scope &scope) {
  model.getBudget().countNodes(scope.graph.calls.size());
  for (const Call &call : scope.graph.calls)
    if (model.mayGoOn())
      importCall(scope, call);
}

Results GraphImporter::inlineGraph(const Graph &subgraph, ArrayRef<Item> arguments) {
  if (arguments.size() != subgraph.inputs.size())
    graph.fail("its graph takes {0} arguments but is given {1}", subgraph.inputs.size(),
               arguments.size());
  if (graph.hasFailed())
    return {};
  Location location = graph.getLocation();
  mlir::Block *block = graph.getOpBuilder().getBlock();
  llvm::StringMap<Expr> outerSymbols = symbols;
  Scope &scope = openScope(subgraph);
  for (auto [input, argument] : llvm::zip(subgraph.inputs, arguments))
    if (input.kind == Argument::Name)
      define(scope, input.text, argument);
  if (graph.hasFailed())
    return {};
  importCalls(scope);
  graph.setLocation(location);
  hasMetFailure = model.hasFaults();
  Results results;
  for (const Argument &output : subgraph.outputs)
    results.push_back(output.kind == Argument::None ? Item() : resolve(scope, output));
  // A size is known only in the region that defines it.
  if (!isa<FuncOp>(block->getParentOp())) {
    symbols = std::move(outerSymbols);
    evaluated.clear();
  }
  return results;
}

} // namespace tenon::torch
