// Signatures, tensors and calls of subgraphs; what each operator means is in the families' files.
#include "compiler/import/tflite/ModelImporter.h"

#include "compiler/import/Outputs.h"
#include "compiler/import/Suggest.h"
#include "compiler/import/tflite/Arithmetic.h"

namespace tenon {
namespace tflite {

/// The converter lists the operators that it fused, last first, with semicolons between them.
static StringRef shorten(StringRef name) { return name.take_front(name.find(';', 1)); }

ModelImporter::ModelImporter(const File &file, mlir::MLIRContext &context,
                             const ImportOptions &options, const onnx::OperatorFiles &operatorFiles)
    : file(file), model(context, file.getContents()->getBufferIdentifier(), options),
      graph(model.getGraph()), variables(model), ownOperators(file, model, operatorFiles) {
  model.getBudget().addFile(file.getContents()->getBufferSize());
}

const std::string &ModelImporter::getName(int64_t subgraph, int64_t tensor) {
  std::vector<std::string> &all = names[subgraph];
  if (all.empty()) {
    llvm::StringSet<> taken;
    for (const stored::Tensor *each : listOf(file.getSubgraph(subgraph).tensors())) {
      std::string name = textOf(each->name()).str();
      while (name.empty() || !taken.insert(name).second)
        name += (name.empty() ? "tensor_" : "_") + std::to_string(all.size());
      all.push_back(std::move(name));
    }
  }
  return all[tensor];
}

std::string ModelImporter::getName(int64_t subgraph, const stored::Operator &op) {
  for (const auto *tensors : {op.outputs(), op.inputs()})
    if (sizeOf(tensors) > 0 && tensors->Get(0) != noTensor)
      return shorten(getName(subgraph, tensors->Get(0))).str();
  return file.getName(op);
}

std::string ModelImporter::getVariableName(int64_t subgraph, int64_t tensor) {
  return (subgraph == 0 ? "" : "subgraph_" + std::to_string(subgraph) + "/") +
         getName(subgraph, tensor);
}

template <typename T>
std::optional<T> ModelImporter::inTensor(int64_t subgraph, int64_t tensor,
                                         llvm::Expected<T> result) {
  if (result)
    return std::move(*result);
  model.report("tensor \"" + getName(subgraph, tensor) + "\": " + toString(result.takeError()));
  return std::nullopt;
}

std::optional<TensorFormat> ModelImporter::getFormat(int64_t subgraph, int64_t tensor) {
  if (getTensor(subgraph, tensor).type() == stored::TensorType::RESOURCE)
    return TensorFormat();
  return inTensor(subgraph, tensor, readFormat(file, getTensor(subgraph, tensor)));
}

void ModelImporter::reportUnsupported(const Survey &survey) {
  llvm::MapVector<StringRef, SmallVector<std::string>> namesByReason;
  llvm::StringSet<> seen;
  for (auto [subgraph, op] : survey.operators)
    if (!ownOperators.find(*op) && !findOperator(file, *op) &&
        seen.insert(file.getName(*op)).second)
      namesByReason[explainGap(file.getCode(*op))].push_back(file.getName(*op) + " (at \"" +
                                                             getName(subgraph, *op) + "\")");
  for (auto &[reason, operators] : namesByReason)
    model.report("cannot import " + llvm::join(operators, ", ") + ": " + reason);
}

void ModelImporter::reportSharedVariables(int64_t entry, const Survey &survey) {
  for (const stored::SignatureDef *other : listOf(file.getModel().signature_defs())) {
    if (other->subgraph_index() == entry || survey.read.empty())
      continue;
    Survey others(file, other->subgraph_index(), {});
    SmallVector<StringRef> shared;
    for (StringRef name : survey.read.keys())
      if (others.assigned.contains(name) || others.assigned.contains("") ||
          (name.empty() && !others.assigned.empty()))
        shared.push_back(name);
    if (!shared.empty())
      return model.report(
          "the signature \"" + textOf(other->signature_key()) + "\" assigns the variable \"" +
          *llvm::min_element(shared) +
          "\", which this one reads, but compiled signatures cannot share a variable; "
          "convert them as one signature, or with the variable as an input and an output");
  }
}

void ModelImporter::declareVariables(const Survey &survey) {
  for (int64_t subgraph : survey.initializers) {
    call(subgraph, {});
    model.reportGraphError();
  }
  // LiteRT fills a variable tensor with its zero point.
  llvm::StringSet<> changed = survey.assigned;
  for (auto [subgraph, op] : survey.operators)
    for (int64_t tensor : listOf(op->inputs())) {
      if (tensor == noTensor || !getTensor(subgraph, tensor).is_variable())
        continue;
      std::string name = getVariableName(subgraph, tensor);
      if (std::optional<TensorFormat> format = getFormat(subgraph, tensor)) {
        Shape shape = toShape(listOf(getTensor(subgraph, tensor).shape()));
        const Quantization &quantization = format->quantization;
        model.locate(name, "variable");
        variables.write(name, graph.splat(format->type, shape,
                                          quantization ? double(quantization.zeroPoints[0]) : 0));
        model.reportGraphError();
        changed.insert(name);
      }
    }
  variables.makeState(
      [&](const std::string &name) { return changed.contains(name) || changed.contains(""); });
  model.reportGraphError();
}

const stored::SignatureDef *ModelImporter::chooseSignature() {
  const std::string &wanted = model.getOptions().signature;
  SmallVector<StringRef> keys;
  for (const stored::SignatureDef *signature : listOf(file.getModel().signature_defs())) {
    keys.push_back(textOf(signature->signature_key()));
    if (wanted.empty() ? signature->subgraph_index() == 0 : keys.back() == wanted)
      return signature;
  }
  if (!wanted.empty())
    model.report(
        "--signature names \"" + wanted + "\", which is not one of the model's" +
        suggest(wanted, keys, keys.empty() ? ": it has none" : ": " + llvm::join(keys, ", ")));
  return nullptr;
}

std::vector<std::string> ModelImporter::namePorts(int64_t subgraph, ArrayRef<int64_t> tensors,
                                                  SmallVector<const stored::TensorMap *> ports) {
  std::vector<std::string> portNames;
  for (int64_t tensor : tensors) {
    // One tensor may be several outputs, each with a name of its own.
    auto *port = llvm::find_if(ports, [&](auto *each) { return each->tensor_index() == tensor; });
    bool isNamed = port != ports.end() && !textOf((*port)->name()).empty();
    portNames.push_back(isNamed ? (*port)->name()->str() : getName(subgraph, tensor));
    if (isNamed)
      ports.erase(port);
  }
  return portNames;
}

void ModelImporter::addInputs(Scope &scope, ArrayRef<std::string> inputNames) {
  SmallVector<InputDeclaration> declarations;
  SmallVector<int64_t> tensors = listOf(file.getSubgraph(scope.subgraph).inputs());
  for (auto [index, name] : llvm::zip(tensors, inputNames)) {
    const stored::Tensor &tensor = getTensor(scope.subgraph, index);
    std::optional<TensorFormat> format = inTensor(scope.subgraph, index, readFormat(file, tensor));
    auto extents =
        listOf(sizeOf(tensor.shape_signature()) > 0 ? tensor.shape_signature() : tensor.shape());
    declarations.push_back({name, format.value_or(TensorFormat()).type,
                            llvm::map_to_vector(extents, [](int64_t extent) {
                              return InputDeclaration::Extent{extent < 0 ? std::nullopt
                                                                         : std::optional(extent)};
                            })});
  }
  for (auto [index, value] : llvm::zip(tensors, model.addInputs(declarations)))
    scope.items[index] = value;
}

Item ModelImporter::getItem(Scope &scope, int64_t tensor) {
  auto [entry, isNew] = scope.items.try_emplace(tensor);
  if (!isNew)
    return entry->second;
  const stored::Tensor &stored = getTensor(scope.subgraph, tensor);
  const std::string &name = getName(scope.subgraph, tensor);
  if (stored.is_variable())
    return entry->second = Item::handle(getVariableName(scope.subgraph, tensor));
  if (!model.mayGoOn())
    return {};
  if (!isConstant(file, stored))
    model.reportAtNode("nothing computes the tensor \"" + name + "\" before it is used");
  else if (auto format = inTensor(scope.subgraph, tensor, readFormat(file, stored)))
    if (auto contents = inTensor(scope.subgraph, tensor, readConstant(file, stored, format->type)))
      entry->second = model.addWeight(name, *contents);
  Item item = entry->second;
  if (const stored::BlockwiseQuantization *blocks = findBlocks(stored); blocks && item.tensor) {
    // Until it is done it counts as failed, in case it names itself as its scales.
    entry->second = Item();
    item = dequantizeBlocks(scope, item.tensor, *blocks);
    scope.items[tensor] = item;
  }
  return item;
}

Item ModelImporter::dequantizeBlocks(Scope &scope, Value codes,
                                     const stored::BlockwiseQuantization &blocks) {
  int64_t length = blocks.block_size();
  auto getParameter = [&](int64_t tensor) -> Value {
    const auto *tensors = file.getSubgraph(scope.subgraph).tensors();
    if (tensor < 0 || tensor >= int64_t(sizeOf(tensors)) || findBlocks(*tensors->Get(tensor)) ||
        !isConstant(file, *tensors->Get(tensor)))
      return graph.fail(
          "the scales and zero points of blocks must be constant tensors of the subgraph");
    Value parameter = getItem(scope, tensor).tensor;
    Shape shape(shapeOf(codes));
    shape.back() = 1;
    return parameter ? graph.reshape(parameter, shape)
                     : graph.fail("its blocks have no scales or zero points");
  };
  if (rankOf(codes) == 0 || length < 1 || !exactDiv(graph.extent(codes, -1), length)) {
    graph.fail("{0} cannot be cut into blocks of {1}", typeOf(codes).str(), length);
    model.reportGraphError();
    return {};
  }
  Expr depth = graph.extent(codes, -1);
  codes = cutIntoBlocks(graph, codes, length);
  Value scales = getParameter(blocks.scales());
  Value zeroPoints =
      blocks.zero_points() == noTensor ? Value() : getParameter(blocks.zero_points());
  Value real = joinBlocks(graph, dequantize(graph, codes, scales, zeroPoints), depth);
  return model.reportGraphError() ? Item() : Item(real);
}

Item ModelImporter::storeOutput(Item result, const TensorFormat &format, size_t index) {
  if (!result.tensor || elementTypeOf(result.tensor) == format.type)
    return result;
  if (format.quantization && isFloat(elementTypeOf(result.tensor)))
    return fromReal(graph, result.tensor, format);
  return graph.fail("output {0} comes out as {1}, but the file declares it as {2}", index,
                    typeOf(result.tensor).str(), tenon::getName(format.type));
}

std::optional<Results> ModelImporter::importOperator(Scope &scope, const stored::Operator &op) {
  bool isReady = true;
  SmallVector<Invocation::Operand> inputs;
  for (int64_t tensor : listOf(op.inputs())) {
    Invocation::Operand &operand = inputs.emplace_back();
    if (tensor == noTensor)
      continue;
    operand.item = getItem(scope, tensor);
    std::optional<TensorFormat> format =
        operand.item ? getFormat(scope.subgraph, tensor) : std::nullopt;
    isReady &= format.has_value();
    operand.format = format.value_or(TensorFormat());
  }
  SmallVector<TensorFormat> outputs;
  for (int64_t tensor : listOf(op.outputs())) {
    std::optional<TensorFormat> format = isReady ? getFormat(scope.subgraph, tensor) : std::nullopt;
    isReady &= format.has_value();
    outputs.push_back(format.value_or(TensorFormat()));
  }
  if (!isReady)
    return std::nullopt;

  const Operator *own = ownOperators.find(op);
  const Operator &row = own ? *own : *findOperator(file, op);
  Invocation node(*this, op, inputs, outputs);
  Results results;
  if (inputs.size() <= row.maxInputs)
    results = row.import(graph, node);
  else
    graph.fail("it has {0} inputs but takes at most {1}", inputs.size(), row.maxInputs);
  if (results.size() != outputs.size())
    graph.fail("it has {0} outputs but must have {1}", outputs.size(), results.size());
  for (Item &result : results)
    if (result.tensor && !graph.hasFailed())
      result.tensor = model.nameLongExtents(result.tensor);
  // LiteRT's custom operators decide their outputs' types, which converters could only guess.
  if (own || file.getCode(op) != stored::BuiltinOperator::CUSTOM)
    for (auto [index, pair] : llvm::enumerate(llvm::zip(results, outputs)))
      std::get<0>(pair) = storeOutput(std::get<0>(pair), std::get<1>(pair), index);
  return node.reportFaults() ? std::nullopt : std::optional(results);
}

void ModelImporter::importOperators(Scope &scope, ArrayRef<int64_t> outputs) {
  Location outerLocation = graph.getLocation();
  callStack.push_back(scope.subgraph);
  // Unused operators take time too, and so does a subgraph that has none.
  model.getBudget().countNodes(
      std::max<int64_t>(sizeOf(file.getSubgraph(scope.subgraph).operators()), 1));
  for (const stored::Operator *op : listNeeded(file, scope.subgraph, outputs)) {
    if (!model.mayGoOn())
      break;
    model.locate(getName(scope.subgraph, *op), file.getName(*op));
    std::optional<Results> results = importOperator(scope, *op);
    for (auto [index, tensor] : llvm::enumerate(listOf(op->outputs()))) {
      // One that is there but null has been reported, as used too early.
      Item &item = scope.items[tensor];
      if (item)
        model.reportAtNode("its output \"" + getName(scope.subgraph, tensor) +
                           "\" is already defined");
      item = results ? (*results)[index] : Item();
    }
  }
  callStack.pop_back();
  graph.setLocation(outerLocation);
}

std::optional<Results> ModelImporter::call(int64_t subgraph, ArrayRef<Item> arguments) {
  SmallVector<int64_t> inputs = listOf(file.getSubgraph(subgraph).inputs());
  if (llvm::is_contained(callStack, subgraph))
    graph.fail("subgraph {0} calls itself", subgraph);
  if (std::ssize(callStack) > maxNesting)
    graph.fail("subgraphs are nested more than {0} deep", maxNesting);
  if (inputs.size() != arguments.size() ||
      !llvm::all_of(arguments, std::mem_fn(&Item::operator bool)))
    graph.fail("subgraph {0} takes {1} inputs but is given {2}", subgraph, inputs.size(),
               llvm::count_if(arguments, std::mem_fn(&Item::operator bool)));
  if (graph.hasFailed() || !model.mayGoOn())
    return std::nullopt;

  Scope scope{subgraph};
  for (auto [tensor, argument] : llvm::zip(inputs, arguments))
    scope.items[tensor] = argument;
  SmallVector<int64_t> outputs = listOf(file.getSubgraph(subgraph).outputs());
  importOperators(scope, outputs);
  Results results;
  for (int64_t tensor : outputs)
    if (!results.emplace_back(getItem(scope, tensor)))
      return std::nullopt;
  return results;
}

ImportResult ModelImporter::import() {
  const stored::SignatureDef *signature = chooseSignature();
  Scope scope{signature ? signature->subgraph_index() : 0};
  const stored::SubGraph &entry = file.getSubgraph(scope.subgraph);
  SmallVector<int64_t> declared = listOf(entry.outputs());
  std::vector<std::string> outputNames =
      namePorts(scope.subgraph, declared, listOf(signature ? signature->outputs() : nullptr));
  llvm::StringMap<int64_t> tensors;
  for (const stored::Operator *op : listOf(entry.operators()))
    if (sizeOf(op->outputs()) > 0)
      tensors[getName(scope.subgraph, *op)] = op->outputs()->Get(0);
  std::vector<StringRef> names;
  for (int64_t tensor : llvm::seq(sizeOf(entry.tensors())))
    names.push_back(
        tensors.insert_or_assign(getName(scope.subgraph, tensor), tensor).first->getKey());
  for (auto [name, tensor] : llvm::zip(outputNames, declared))
    tensors[name] = tensor;
  // A name that only an operator has must not be taken for a pattern or a slice.
  for (const std::string &name : model.getOptions().outputs)
    if (tensors.contains(name))
      names.emplace_back(name);
  OutputChoice choice = chooseOutputs(model.getOptions(), outputNames, names);
  SmallVector<int64_t> outputs;
  for (const std::string &name : choice.needed)
    if (tensors.contains(name))
      outputs.push_back(tensors[name]);

  Survey survey(file, scope.subgraph, outputs);
  reportUnsupported(survey);
  reportSharedVariables(scope.subgraph, survey);
  if (!model.hasFaults())
    addInputs(scope, namePorts(scope.subgraph, listOf(entry.inputs()),
                               listOf(signature ? signature->inputs() : nullptr)));
  if (!model.hasFaults())
    declareVariables(survey);
  if (model.hasFaults())
    return model.takeFaults();
  importOperators(scope, outputs);
  variables.finish();
  return model.finish(choice.outputs, [&](StringRef name) -> std::optional<Value> {
    if (!tensors.contains(name))
      return std::nullopt;
    Item item = getItem(scope, tensors[name]);
    Value value = item.variable.empty() ? item.tensor : variables.read(item.variable);
    model.reportGraphError();
    return value;
  });
}

} // namespace tflite

ImportResult importTflite(const std::shared_ptr<llvm::MemoryBuffer> &contents,
                          mlir::MLIRContext &context, const ImportOptions &options) {
  llvm::Expected<tflite::File> file = tflite::File::open(contents);
  if (!file)
    return makeError("{0}: {1}", contents->getBufferIdentifier(), llvm::toString(file.takeError()));
  llvm::Expected<onnx::OperatorFiles> operatorFiles = onnx::OperatorFiles::read(options.operators);
  if (!operatorFiles)
    return operatorFiles.takeError();
  return tflite::ModelImporter(*file, context, options, *operatorFiles).import();
}

} // namespace tenon
