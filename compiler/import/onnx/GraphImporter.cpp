// Scopes, subgraphs and calls of functions; what each operator means is in the families' files.
#include "compiler/import/onnx/GraphImporter.h"

#include "compiler/dialect/Annotations.h"
#include "compiler/import/FileKinds.h"
#include "compiler/import/onnx/SmallTypes.h"
#include "compiler/import/onnx/ml/Labels.h"

#include "llvm/Support/SaveAndRestore.h"

namespace tenon {
namespace onnx {
namespace {

SmallVector<StringRef> getNames(const google::protobuf::RepeatedPtrField<ValueInfoProto> &values) {
  return llvm::map_to_vector(values, [](auto &value) { return StringRef(value.name()); });
}

} // namespace

int64_t Frame::getOpset(StringRef domain) const {
  // Of several versions for one domain, the highest counts.
  std::optional<int64_t> highest;
  for (const OperatorSetIdProto &opset : opsets)
    if (normalizeDomain(opset.domain()) == normalizeDomain(domain))
      highest = std::max(highest.value_or(INT64_MIN), opset.version());
  return highest ? *highest : caller ? caller->getOpset(domain) : 1;
}

const Item *Scope::find(StringRef name) const {
  for (const Scope *scope = this; scope; scope = scope->parent)
    if (auto found = scope->items.find(name); found != scope->items.end())
      return &found->second;
  return nullptr;
}

GraphImporter::GraphImporter(const ModelProto &proto, StringRef path, ModelBuilder &model,
                             const OperatorFiles &ownOperators, Trials &trials)
    : proto(proto), looseDims(trials.looseDims), ownOperators(ownOperators), model(model),
      graph(model.getGraph()), tensors(path.str(), model.getBudget(), trials.movedBytes) {
  for (const FunctionProto &function : proto.functions())
    if (!functions.insert({{function.domain(), function.name(), function.overload()}, &function})
             .second)
      model.report("two functions are named \"" + function.name() + "\"");
}

void GraphImporter::addInitializers(const GraphProto &source, Scope &scope) {
  llvm::DenseSet<StringRef> seen;
  // A data file that is missing is the same fault for every weight in it.
  llvm::StringSet<> causes;
  auto add = [&](StringRef name, const auto &initializer) {
    if (!seen.insert(name).second)
      return model.report("two initializers are named \"" + name + "\"");
    if (!scope.usedNames.contains(name) || !scope.items.try_emplace(name, Item::Failed).second ||
        !model.mayGoOn())
      return;
    if (std::optional<Item> text = readText(graph, initializer))
      scope.items[name] = *text;
    else if (llvm::Expected<HostTensor> tensor = tensors.read(initializer))
      scope.items[name] =
          fromStored(graph, model.addWeight(name, *tensor), findSmallType(initializer));
    else if (auto [cause, isNew] = causes.insert(llvm::toString(tensor.takeError())); isNew)
      model.report("initializer \"" + name + "\": " + cause->getKey());
  };
  for (const TensorProto &initializer : source.initializer())
    add(initializer.name(), initializer);
  for (const SparseTensorProto &initializer : source.sparse_initializer())
    add(initializer.values().name(), initializer);
}

void GraphImporter::locate(const NodeProto &node, const Frame &frame) {
  const std::string &name =
      node.name().empty() && !node.output().empty() ? node.output(0) : node.name();
  model.locate(frame.namePrefix + name, node.op_type());
}

const FunctionProto *GraphImporter::findFunction(const NodeProto &node) const {
  auto found = functions.find({node.domain(), node.op_type(), node.overload()});
  return found == functions.end() ? nullptr : found->second;
}

const Operator *GraphImporter::findSupportedOperator(const NodeProto &node, const Frame &frame) {
  const Operator *row = nullptr;
  if (llvm::Error error =
          findOperator(node.domain(), node.op_type(), frame.getOpset(node.domain())).moveInto(row))
    model.reportAtNode(llvm::toString(std::move(error)));
  return row;
}

void GraphImporter::surveySubgraphs(const NodeProto &node, const Frame &frame) {
  for (const AttributeProto &attribute : node.attribute())
    for (const NodeProto &nested : attribute.g().node()) {
      model.getBudget().countNodes(1);
      locate(nested, frame);
      if (!findOwn(nested) && !findFunction(nested))
        findSupportedOperator(nested, frame);
      surveySubgraphs(nested, frame);
    }
}

std::optional<ElementType> GraphImporter::widenHalves(const Operator &row,
                                                      llvm::MutableArrayRef<Item> inputs) {
  const auto *first = llvm::find_if(inputs, [](const Item &item) {
    return item.tensor && elementTypeOf(item.tensor) != ElementType::Bool;
  });
  if (first == inputs.end())
    return std::nullopt;
  ElementType half = elementTypeOf(first->tensor);
  // Mixed types are left for the operator to refuse, but for those of a power.
  if (getComputeType(half) == half ||
      (row.name != "Pow" && llvm::any_of(inputs, [](const Item &item) {
         return item.tensor && elementTypeOf(item.tensor) == ElementType::F32;
       })))
    return std::nullopt;
  for (Item &item : inputs)
    if (item.tensor && elementTypeOf(item.tensor) == half)
      item.tensor =
          unrounded.contains(item.tensor) ? unrounded[item.tensor] : widen(graph, item.tensor);
  return half;
}

std::optional<Results> GraphImporter::importNode(const NodeProto &node, Scope &scope) {
  SmallVector<Item> inputs;
  for (const std::string &name : node.input()) {
    const Item *item = scope.find(name);
    if (!item && !name.empty())
      model.reportAtNode("nothing defines its input \"" + name + "\"");
    inputs.push_back(name.empty() ? Item::Absent : item ? *item : Item::Failed);
  }
  if (OperatorFiles::Entry own = findOwn(node))
    return inlineOwn(node, own, inputs, scope.frame);
  if (const FunctionProto *function = findFunction(node))
    return inlineCall(node, *function, inputs, scope.frame);

  const Operator *row = findSupportedOperator(node, scope.frame);
  if (row && llvm::none_of(inputs, [](const Item &item) { return item.kind == Item::Failed; })) {
    while (std::ssize(inputs) > row->inputs.first && inputs.back().kind == Item::Absent)
      inputs.pop_back();
    std::optional<ElementType> half =
        keepsPrecision(*row) ? widenHalves(*row, inputs) : std::nullopt;
    Node view(*this, scope, node, inputs);
    Results results;
    if (row->inputs.contains(std::ssize(inputs)))
      results = importWithLabels(*row, graph, view, inputs);
    else
      graph.fail("it has {0} inputs, but in opset {1} it takes {2}", inputs.size(), view.getOpset(),
                 row->inputs.str());
    for (Item &result : results)
      if (result.tensor && !graph.hasFailed())
        result.tensor = model.nameLongExtents(result.tensor);
    for (Item &result : results)
      if (half && result.tensor && elementTypeOf(result.tensor) == ElementType::F32) {
        Value wide = std::exchange(result.tensor, graph.cast(result.tensor, *half));
        unrounded[result.tensor] = wide;
      }
    view.passOnSmallTypes(results);
    if (movesElements(*row) && !inputs.empty())
      for (Item &result : llvm::drop_end(results, row->name == "Dropout" && results.size() > 1))
        result.small = inputs[row->name == "SequenceInsert" && inputs.size() > 1].small;
    if (!view.reportFaults())
      return results;
    if (view.hasInlinedSubgraph())
      return std::nullopt;
  }
  surveySubgraphs(node, scope.frame);
  return std::nullopt;
}

void GraphImporter::uniteTwins(Scope &branch) {
  auto names = llvm::to_vector(branch.usedNames);
  llvm::sort(names);
  llvm::erase_if(names, [&](StringRef name) {
    const Item *item = branch.find(name);
    return !item || !item->tensor;
  });
  auto reads =
      llvm::map_to_vector(names, [&](StringRef name) { return branch.find(name)->tensor; });
  looseDims->uniteInBranch(graph, reads);
  model.reportGraphError();
  for (auto [name, value] : llvm::zip(names, reads))
    if (Item item = *branch.find(name); item.tensor != value) {
      item.tensor = value;
      branch.items[name] = item;
    }
}

void GraphImporter::importNodes(const NodeList &nodes, const GraphProto *source,
                                ArrayRef<StringRef> outputs, Scope &scope) {
  Location outerLocation = graph.getLocation();
  llvm::SaveAndRestore nested(nesting, nesting + 1);
  // Unused nodes take time too, and so does a body that has none.
  model.getBudget().countNodes(std::max(nodes.size(), 1));
  NodeOrder order = orderNodes(nodes, outputs);
  scope.usedNames = std::move(order.usedNames);
  scope.shapedNames = std::move(order.shapedNames);
  if (source)
    addInitializers(*source, scope);
  for (const NodeProto &node : nodes)
    for (StringRef name : node.output())
      if (!name.empty() && scope.items.contains(name))
        order.repeats.emplace_back(&node, name);
  for (auto [node, name] : order.repeats) {
    locate(*node, scope.frame);
    model.reportAtNode("its output \"" + name + "\" is already defined");
  }
  for (auto [node, name] : order.cycles) {
    locate(*node, scope.frame);
    model.reportAtNode("the graph has a cycle: its input \"" + name + "\" depends on its output");
    scope.items[name] = Item::Failed;
  }

  if (source && isa<IfOp>(graph.getOpBuilder().getBlock()->getParentOp()))
    uniteTwins(scope);

  for (const NodeProto *node : order.nodes) {
    std::optional<Results> results;
    if (model.mayGoOn()) {
      locate(*node, scope.frame);
      results = importNode(*node, scope);
    }
    for (auto [index, name] : llvm::enumerate(node->output())) {
      if (name.empty() || !scope.usedNames.contains(name))
        continue;
      bool isMade = results && index < results->size();
      if (results && !isMade)
        model.reportAtNode("it has no output " + Twine(index) + " to call \"" + name + "\"");
      const Item &item = scope.items[name] = isMade ? (*results)[index] : Item::Failed;
      model.getBudget().countBytes(item.elements.size() * sizeof(Value));
    }
  }
  graph.setLocation(outerLocation);
}

Results GraphImporter::collectOutputs(ArrayRef<StringRef> names, const Scope &scope) {
  Results results;
  for (StringRef name : names) {
    const Item *item = scope.find(name);
    if (!item)
      model.reportAtNode("nothing in its body defines the output \"" + name + "\"");
    results.push_back(item ? *item : Item::Failed);
  }
  return results;
}

Results GraphImporter::inlineSubgraph(const GraphProto &subgraph, const Scope &parent,
                                      ArrayRef<Item> arguments) {
  if (nesting > maxNesting)
    return graph.fail("subgraphs and calls are nested more than {0} deep", maxNesting);
  if (!model.mayGoOn())
    return graph.fail("");
  Scope scope{parent.frame, &parent};
  for (auto [input, argument] : llvm::zip(subgraph.input(), arguments))
    scope.items[input.name()] = argument;
  SmallVector<StringRef> outputs = getNames(subgraph.output());
  importNodes(subgraph.node(), &subgraph, outputs, scope);
  return collectOutputs(outputs, scope);
}

std::optional<Results> GraphImporter::inlineCall(const NodeProto &call,
                                                 const FunctionProto &function,
                                                 ArrayRef<Item> arguments, const Frame &caller) {
  for (const Frame *frame = &caller; frame; frame = frame->caller)
    if (frame->function == &function)
      graph.fail("the function calls itself");
  if (nesting > maxNesting)
    graph.fail("subgraphs and calls are nested more than {0} deep", maxNesting);
  if (std::ssize(arguments) > function.input_size())
    graph.fail("it has {0} inputs, but the function takes {1}", arguments.size(),
               function.input_size());
  if (model.reportGraphError())
    return std::nullopt;

  Frame frame{function.opset_import(), &caller, &function,
              getNodeName(graph.getLocation()).str() + "/"};
  for (const AttributeProto &attribute : function.attribute_proto())
    frame.attributes[attribute.name()] = &attribute;
  for (const AttributeProto &attribute : call.attribute())
    if (const AttributeProto *value = caller.resolve(attribute))
      frame.attributes[attribute.name()] = value;
  Scope scope{frame};
  for (auto [index, name] : llvm::enumerate(function.input()))
    scope.items[name] = index < arguments.size() ? arguments[index] : Item();
  auto outputs = llvm::to_vector_of<StringRef>(function.output());
  importNodes(function.node(), nullptr, outputs, scope);
  return collectOutputs(outputs, scope);
}

ImportResult GraphImporter::import() {
  Frame frame{proto.opset_import()};
  if (frame.getOpset("") > newestOpset) {
    model.report(llvm::formatv("the model uses opset {0}; export it with opset {1} or older",
                               frame.getOpset(""), newestOpset));
    return model.takeFaults();
  }
  Scope scope{frame};
  if (llvm::Error error = addInputs(scope))
    return error;
  return addOutputs(scope);
}

} // namespace onnx

ImportResult importOnnx(const std::shared_ptr<llvm::MemoryBuffer> &file, mlir::MLIRContext &context,
                        const ImportOptions &options) {
  StringRef path = file->getBufferIdentifier();
  if (file->getBufferSize() > INT32_MAX)
    return makeError("{0}: an ONNX file cannot exceed 2 GiB; save the weights as external data",
                     path);
  google::protobuf::io::CodedInputStream stream(file->getBuffer().bytes_begin(),
                                                int(file->getBufferSize()));
  // A subgraph is three messages down. With room to spare, the importer gets to name the node.
  stream.SetRecursionLimit(3 * 2 * maxNesting);
  onnx::ModelProto proto;
  if (!proto.ParseFromCodedStream(&stream) || !stream.ConsumedEntireMessage() ||
      !proto.has_graph() || (proto.ir_version() >= 3 && proto.opset_import().empty()))
    return makeError(
        "{0}: {1}", path,
        explainWrongKind(*file, FileRole::Model)
            .value_or(
                "this is not an ONNX model, or it is truncated, damaged or nested too deeply"));
  llvm::Expected<onnx::OperatorFiles> ownOperators = onnx::OperatorFiles::read(options.operators);
  if (!ownOperators)
    return ownOperators.takeError();
  onnx::Trials trials;
  return importLoosely(context, trials.looseDims, [&] {
    ModelBuilder model(context, path, options);
    model.getBudget().addFile(file->getBufferSize() + ownOperators->getFileBytes());
    onnx::GraphImporter importer(proto, path, model, *ownOperators, trials);
    ImportResult module = importer.import();
    if (auto files = importer.getTensorReader().getDataFiles(); module && !files.empty()) {
      llvm::sort(files);
      (**module)->setAttr(dataFilesAttribute, mlir::Builder(&context).getStrArrayAttr(files));
    }
    return module;
  });
}

} // namespace tenon
