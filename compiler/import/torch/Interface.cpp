// The inputs, weights, states and outputs of an exported program, and what it assumes of them.
#include "compiler/import/Outputs.h"
#include "compiler/import/torch/Archive.h"
#include "compiler/import/torch/GraphImporter.h"

namespace tenon::torch {
namespace {

/// How PyTorch names the input that a path of keys leads to.
std::string nameInput(ArrayRef<StringRef> path) {
  std::string name = StringRef(llvm::join(path, "_")).lower();
  std::ranges::replace_if(name, [](char c) { return !llvm::isAlnum(c); }, '_');
  return name;
}

class ProgramImporter {
public:
  /// `states` has the first names of the stored tensors that the program writes.
  ProgramImporter(const Archive &archive, const llvm::MemoryBuffer &file,
                  mlir::MLIRContext &context, const ImportOptions &options,
                  const llvm::StringSet<> &states)
      : archive(archive), program(archive.program), states(states),
        model(context, file.getBufferIdentifier(), options), graph(model.getGraph()),
        importer(model, program), scope(importer.openScope(program.graph)) {
    model.getBudget().addFile(file.getBufferSize());
  }

  /// False if the inputs have faults.
  bool importBody() {
    addInputs();
    addStoredTensors();
    if (model.hasFaults())
      return false;
    importer.importCalls(scope);
    applyMutations();
    return true;
  }

  llvm::StringSet<> listWrittenTensors() const {
    llvm::StringSet<> names;
    for (const auto &[name, entry] : stored)
      if (entry.tensor && entry.tensor->isWritten())
        names.insert(name);
    return names;
  }

  llvm::Error takeFaults() { return model.takeFaults(); }

  ImportResult finish() {
    std::vector<std::string> declared;
    llvm::StringMap<Value> outputs;
    auto addOutput = [&](std::string name, const Item &item) {
      while (outputs.contains(name) || llvm::is_contained(inputNames, name))
        name += '_';
      outputs[name] = item ? importer.read(item) : Value();
      declared.push_back(name);
    };
    model.locate("", "output");
    for (auto [port, output] : llvm::zip(program.outputs, program.graph.outputs))
      if (port.kind == Port::User && output.kind != Argument::None &&
          output.kind != Argument::String)
        addOutput(port.target.str(), importer.resolve(scope, output));
    for (StringRef name : inputNames)
      if (Item input = scope.items.lookup(name); input.tensor && input.tensor->isWritten())
        addOutput((name + "_next").str(), input);
    for (auto [state, name] : stateValues)
      if (Tensor *tensor = stored.lookup(name).tensor)
        model.setNextState(state, tensor->read());
    if (model.hasFaults())
      graph.takeError();

    SmallVector<StringRef> names;
    for (const Call &call : program.graph.calls)
      for (const Argument &output : call.outputs)
        names.push_back(output.text);
    ImportResult module = model.finish(chooseOutputs(model.getOptions(), declared, names).outputs,
                                       [&](StringRef name) -> std::optional<Value> {
                                         if (outputs.contains(name))
                                           return outputs[name];
                                         auto item = scope.items.find(name);
                                         if (item == scope.items.end())
                                           return std::nullopt;
                                         return item->second.toTensor(graph);
                                       });
    if (module)
      recordTies(**module);
    return module;
  }

private:
  /// The archive has symbols such as s77 for dimensions, so each takes the name of its first axis.
  InputDeclaration declareTensor(StringRef name, const Declaration &declared) {
    if (llvm::Error error = declared.check())
      model.report("input \"" + name + "\": " + llvm::toString(std::move(error)));
    InputDeclaration input{name.str(), declared.type.value_or(ElementType::F32)};
    input.shape.emplace();
    for (auto [axis, size] : llvm::enumerate(declared.sizes))
      input.shape->push_back(
          size.text.empty()
              ? InputDeclaration::Extent{size.number}
              : InputDeclaration::Extent{
                    .name = dimNames.try_emplace(size.text, (name + "_dim" + Twine(axis)).str())
                                .first->second});
    return input;
  }

  /// An extent such as 2 * n + 1 is a dimension of its own, which gives n its value if nothing
  /// else does.
  void solve(const Formula &size, const Expr &extent) {
    std::string unknown;
    Expr variable = Expr::symbol("?");
    auto findSymbol = [&](StringRef symbol) {
      Number known = importer.findSymbol(symbol);
      unknown = known ? unknown : symbol.str();
      return known ? known : Number(variable);
    };
    std::optional<Expr> formula =
        evaluateFormula(graph, size.text, {findSymbol, [](auto...) { return Number(); }}).formula;
    if (!formula || unknown.empty())
      return;
    Expr offset = formula->substitute("?", 0), slope = formula->substitute("?", 1) - offset;
    if (provablyLess(0, slope))
      importer.bind(unknown, floorDiv(extent - offset, slope));
  }

  void addInputs() {
    SmallVector<InputDeclaration> inputs;
    for (auto [port, input] : llvm::zip(program.inputs, program.graph.inputs)) {
      if (port.kind != Port::User || input.kind != Argument::Name)
        continue;
      inputNames.push_back(input.text);
      if (const Declaration *declared = scope.findDeclaration(input.text))
        inputs.push_back(declareTensor(input.text, *declared));
      else
        inputs.push_back({input.text.str(), program.graph.numbers.lookup(input.text).first,
                          SmallVector<InputDeclaration::Extent>()});
    }
    SmallVector<Value> values = model.addInputs(inputs);
    if (model.hasFaults())
      return;
    for (bool isPlain : {true, false})
      for (auto [name, value] : llvm::zip(inputNames, values))
        if (const Declaration *declared = scope.findDeclaration(name))
          for (auto [size, extent] : llvm::zip(declared->sizes, shapeOf(value)))
            if (!size.text.empty() && matchSymbol(size.text).empty() != isPlain)
              solve(size, extent);
    for (auto [name, value] : llvm::zip(inputNames, values)) {
      model.locate(name, "input");
      importer.define(scope, name, value);
      model.reportGraphError();
    }
    if (!model.hasFaults())
      checkAssumptions();
  }

  Number findInput(ArrayRef<StringRef> path, std::optional<int64_t> axis) {
    Item input = scope.items.lookup(nameInput(path));
    if (size_t position = 0; !input && path.size() == 2 && path[0] == "flat_args" &&
                             !path[1].getAsInteger(10, position) && position < inputNames.size())
      input = scope.items.lookup(inputNames[position]);
    if (!axis)
      return input.tensor ? Number() : Number(input);
    return input.tensor && *axis < rankOf(input.value) ? shapeOf(input.value)[*axis] : Number();
  }

  /// Python's control flow has been traced away, so the graph may be wrong for other shapes.
  void checkAssumptions() {
    auto findSymbol = [&](StringRef symbol) { return importer.findSymbol(symbol); };
    auto findByPath = std::bind_front(&ProgramImporter::findInput, this);
    model.locate("", "input");
    for (const Range &range : program.ranges) {
      std::optional<Expr> value = importer.evaluate({range.formula});
      // PyTorch traces as if no extent were 0 or 1, but runs the result for those too.
      if (value && range.low > 2)
        graph.require(*value - *range.low,
                      value->str() + " is {0}, but the model was exported for {1} or more",
                      {*value, *range.low});
      if (value && range.high && *range.high < INT32_MAX)
        graph.require(*range.high - *value,
                      value->str() + " is {0}, but the model was exported for at most {1}",
                      {*value, *range.high});
    }
    for (StringRef guard : program.guards) {
      // Tenon's results do not depend on how the inputs lie in memory.
      if (guard.contains(".stride()") || guard.contains(".storage_offset()"))
        continue;
      if (Number truth = evaluateFormula(graph, guard, {findSymbol, findByPath}))
        demand(graph, truth, "the model was exported for inputs where " + guard);
      else
        graph.fail("the export assumes that {0}, which Tenon cannot check; export the model with "
                   "that dimension fixed",
                   guard);
    }
    if (std::optional<std::string> error = graph.takeError())
      model.report(*error);
  }

  Value addStoredTensor(const Port &port, const StoredTensor &entry) {
    if (states.contains(entry.firstName) && entry.requiresGradient &&
        model.getOptions().isForGradients)
      return graph.fail(
          "the model writes to this parameter, which so cannot be trained; freeze it, "
          "or change it between steps instead");
    if (states.contains(entry.firstName))
      return stateValues
          .emplace_back(model.addState(entry.firstName, entry.tensor), entry.firstName)
          .first;
    if (!port.isInStateDict())
      return graph.constant(entry.tensor);
    auto weight = model.addWeight(entry.firstName, entry.tensor).getDefiningOp<ConstantOp>();
    weight.setStatistic(port.kind != Port::Parameter || !entry.requiresGradient);
    return weight;
  }

  void addStoredTensors() {
    for (auto [port, input] : llvm::zip(program.inputs, program.graph.inputs)) {
      if (!port.isStored() || !model.mayGoOn())
        continue;
      const StoredTensor &entry = archive.tensors.at(port.target);
      model.locate(port.target, "weight");
      auto [first, isNew] = stored.try_emplace(entry.firstName);
      first->second = importer.define(scope, input.text,
                                      isNew ? Item(addStoredTensor(port, entry)) : first->second);
      model.reportGraphError();
    }
  }

  /// After run_decompositions, a program gives next values instead of writing them.
  void applyMutations() {
    SmallVector<std::pair<Tensor *, Value>> writes;
    for (auto [port, output] : llvm::zip(program.outputs, program.graph.outputs)) {
      if ((port.kind != Port::Mutation && port.kind != Port::InputMutation) || model.hasFaults())
        continue;
      model.locate(port.target, "output");
      Item target = port.kind == Port::Mutation
                        ? stored.lookup(archive.tensors.lookup(port.target).firstName)
                        : scope.items.lookup(port.target);
      if (target.tensor)
        writes.emplace_back(target.tensor, importer.read(importer.resolve(scope, output)));
      else
        graph.fail("the program has no such tensor to change");
      model.reportGraphError();
    }
    for (auto [tensor, next] : writes)
      tensor->write(model, next, /*isRecorded=*/true);
    model.reportGraphError();
  }

  void recordTies(ModuleOp module) const {
    mlir::Builder builder(module.getContext());
    mlir::NamedAttrList ties;
    for (const Port &port : program.inputs)
      if (port.isInStateDict() && !port.target.empty())
        if (StringRef first = archive.tensors.at(port.target).firstName; first != port.target)
          ties.set(port.target, builder.getStringAttr(first));
    if (!ties.empty())
      module->setAttr(tiesAttribute, ties.getDictionary(module.getContext()));
  }

  const Archive &archive;
  const Program &program;
  const llvm::StringSet<> &states;
  ModelBuilder model;
  GraphBuilder &graph;
  GraphImporter importer;
  Scope &scope;
  SmallVector<StringRef> inputNames;
  llvm::StringMap<std::string> dimNames;
  llvm::StringMap<Item> stored;
  SmallVector<std::pair<Value, StringRef>> stateValues;
};

} // namespace
} // namespace tenon::torch

namespace tenon {

ImportResult importTorch(const std::shared_ptr<llvm::MemoryBuffer> &file,
                         mlir::MLIRContext &context, const ImportOptions &options) {
  llvm::Expected<torch::Archive> archive = torch::Archive::read(file, options.signature);
  if (!archive) {
    ModelBuilder model(context, file->getBufferIdentifier(), options);
    model.report(llvm::toString(archive.takeError()));
    return model.takeFaults();
  }
  // What a program writes shows only once its views have been followed, so one that has states is
  // imported twice.
  llvm::StringSet<> states;
  for (;;) {
    torch::ProgramImporter importer(*archive, *file, context, options, states);
    if (!importer.importBody())
      return importer.takeFaults();
    llvm::StringSet<> written = importer.listWrittenTensors();
    if (written.size() <= states.size())
      return importer.finish();
    states = std::move(written);
  }
}

} // namespace tenon
