// The inputs and outputs of an ONNX model. Compiled code takes and gives only tensors of the
// dialect's types, so a sequence becomes its elements, and a tensor of a small type its bytes.
#include "compiler/import/Outputs.h"
#include "compiler/import/onnx/GraphImporter.h"
#include "compiler/import/onnx/SmallTypes.h"
#include "compiler/import/onnx/Untrainable.h"

namespace tenon::onnx {
namespace {

constexpr int64_t maxInterfaceLength = 4096;

/// A declared type without the optional and the sequence around it.
struct Nesting {
  explicit Nesting(const TypeProto &type) : inner(&type) {
    isOptional = inner->has_optional_type();
    if (isOptional)
      inner = &inner->optional_type().elem_type();
    isSequence = inner->has_sequence_type();
    if (isSequence)
      inner = &inner->sequence_type().elem_type();
  }

  const TypeProto *inner;
  bool isOptional, isSequence;
};

/// The tensors of a sequence need not agree on a named dimension, so it does not `keepsNames`.
llvm::Expected<InputDeclaration> declare(const TypeProto &type, bool keepsNames) {
  if (!type.has_tensor_type())
    return makeError(
        "an input must be a tensor, a sequence of tensors, or an optional one of those");
  const TypeProto::Tensor &tensor = type.tensor_type();
  InputDeclaration declaration{};
  if (const SmallType *small = findSmallType(tensor.elem_type()))
    declaration.type = small->getStoredType();
  else if (llvm::Error error = decodeElementType(tensor.elem_type()).moveInto(declaration.type))
    return error;
  if (tensor.has_shape())
    declaration.shape = llvm::map_to_vector(tensor.shape().dim(), [&](auto &dim) {
      if (dim.has_dim_value() && dim.dim_value() >= 0)
        return InputDeclaration::Extent{dim.dim_value()};
      // Converters write these for "unknown", and do not mean that all such extents are equal.
      bool isPlaceholder = !keepsNames || llvm::is_contained({"?", "-1", "None"}, dim.dim_param());
      return InputDeclaration::Extent{std::nullopt, isPlaceholder ? "" : dim.dim_param()};
    });
  return declaration;
}

/// The names of an input's tensors, given its --length. Nothing for an optional that is empty.
llvm::Expected<std::optional<std::vector<std::string>>>
nameTensors(const std::string &name, const Nesting &nesting, std::optional<int64_t> length) {
  if (!length && !nesting.isOptional)
    return makeError("it is not optional, so its length cannot be none");
  if (!length || (*length == 0 && !nesting.isSequence))
    return std::nullopt;
  if (int64_t limit = nesting.isSequence ? maxInterfaceLength : 1; *length > limit)
    return makeError("it is given {0} tensors; the limit is {1}", *length, limit);
  std::vector<std::string> names;
  for (int64_t position : llvm::seq(*length))
    names.push_back(nesting.isSequence ? getElementName(name, position) : name);
  return names;
}

/// An input that has an initializer is a weight, unless the user says what it is to be.
SmallVector<const ValueInfoProto *> listInputs(const GraphProto &graph,
                                               const ImportOptions &options) {
  llvm::DenseSet<StringRef> weights;
  for (const TensorProto &initializer : graph.initializer())
    weights.insert(initializer.name());
  for (const SparseTensorProto &initializer : graph.sparse_initializer())
    weights.insert(initializer.values().name());
  SmallVector<const ValueInfoProto *> inputs;
  for (const ValueInfoProto &input : graph.input())
    if (!weights.contains(input.name()) || options.constants.contains(input.name()) ||
        options.shapes.contains(input.name()))
      inputs.push_back(&input);
  return inputs;
}

std::vector<StringRef> listTensors(const GraphProto &graph) {
  std::vector<StringRef> names;
  for (const ValueInfoProto &input : graph.input())
    names.emplace_back(input.name());
  for (const TensorProto &initializer : graph.initializer())
    names.emplace_back(initializer.name());
  for (const NodeProto &node : graph.node())
    names.insert(names.end(), node.output().begin(), node.output().end());
  return names;
}

} // namespace

llvm::Error GraphImporter::addInputs(Scope &scope) {
  const ImportOptions &options = model.getOptions();
  struct Input {
    StringRef name;
    Nesting nesting;
    size_t count;
  };
  SmallVector<Input> inputs;
  SmallVector<InputDeclaration> declarations;
  std::vector<LengthsNeededError::Input> open;
  std::vector<std::string> lists, allInputs;
  for (const ValueInfoProto *input : listInputs(proto.graph(), options)) {
    const std::string &name = input->name();
    auto refuse = [&](const Twine &cause) { model.report("input \"" + name + "\": " + cause); };
    Nesting nesting(input->type());
    scope.items[name] = Item::Failed;
    InputDeclaration declaration{};
    if (llvm::Error error = declare(*nesting.inner, !nesting.isSequence).moveInto(declaration)) {
      refuse(llvm::toString(std::move(error)));
      continue;
    }
    std::optional<int64_t> length = 1;
    if (nesting.isSequence || nesting.isOptional) {
      lists.push_back(name);
      if (auto given = options.lengths.find(name); given != options.lengths.end()) {
        length = given->second;
      } else if (nesting.isSequence ||
                 (options.asksForLengths && !options.constants.contains(name))) {
        if (!options.asksForLengths)
          refuse("it is a sequence; give the number of its tensors with --length " + name + "=N");
        open.push_back({name, nesting.isSequence, nesting.isOptional});
        allInputs.push_back(name);
        continue;
      }
    }
    std::optional<std::vector<std::string>> names;
    if (llvm::Error error = nameTensors(name, nesting, length).moveInto(names)) {
      refuse(llvm::toString(std::move(error)));
    } else if (!names) {
      scope.items[name] = Item::Absent;
    } else {
      inputs.push_back({name, nesting, names->size()});
      for (const std::string &each : *names) {
        declarations.emplace_back(declaration).name = each;
        if (!options.constants.contains(each))
          allInputs.push_back(each);
      }
    }
  }
  if (!open.empty() && options.asksForLengths)
    return llvm::make_error<LengthsNeededError>(std::move(open), std::move(allInputs));

  if (!looseDims)
    looseDims.emplace(declarations, options);
  looseDims->rename(declarations);
  SmallVector<Value> values = model.addInputs(declarations, lists);
  ArrayRef<Value> rest = values;
  for (const Input &input : inputs) {
    std::vector<Value> tensors = rest.take_front(input.count);
    rest = rest.drop_front(input.count);
    if (llvm::is_contained(tensors, Value()))
      continue;
    const SmallType *small = findSmallType(input.nesting.inner->tensor_type().elem_type());
    if (small)
      model.locate(input.name, "input");
    for (Value &tensor : tensors)
      tensor = fromBytes(graph, tensor, small).tensor;
    Item &item = scope.items[input.name];
    item = input.nesting.isSequence ? Item::sequence(tensors) : tensors[0];
    item.small = small;
  }
  graph.setLocation(graph.getOpBuilder().getUnknownLoc());
  return llvm::Error::success();
}

ImportResult GraphImporter::addOutputs(Scope &scope) {
  std::vector<std::string> declared;
  llvm::DenseSet<StringRef> sequences;
  for (const ValueInfoProto &output : proto.graph().output()) {
    declared.push_back(output.name());
    if (Nesting(output.type()).isSequence)
      sequences.insert(output.name());
  }
  const ImportOptions &options = model.getOptions();
  OutputChoice choice = chooseOutputs(options, declared, listTensors(proto.graph()));
  auto wanted = llvm::to_vector_of<StringRef>(choice.needed);
  auto wantSequenceOf = [&](StringRef element) {
    if (StringRef sequence = element.rsplit('.').first;
        sequences.contains(sequence) && !llvm::is_contained(wanted, sequence))
      wanted.push_back(sequence);
  };
  llvm::for_each(options.outputs, wantSequenceOf);
  llvm::for_each(llvm::make_second_range(options.states), wantSequenceOf);
  scope.outputs = wanted;
  importNodes(proto.graph().node(), &proto.graph(), wanted, scope);
  ExportFindings findings = model.hasFaults() ? ExportFindings() : ExportFindings::of(proto, scope);

  llvm::StringMap<std::vector<std::string>> lists;
  llvm::StringMap<Item> elements;
  for (StringRef name : wanted) {
    const Item *item = scope.find(name);
    if (item)
      model.setLabels(name, item->labels);
    if (!item || (item->kind != Item::Sequence && item->kind != Item::Absent))
      continue;
    std::vector<std::string> &list = lists[name];
    list.clear();
    for (auto [position, tensor] : llvm::enumerate(item->elements)) {
      std::string &element = list.emplace_back(getElementName(name, position));
      while (scope.find(element))
        element += '_';
      (elements[element] = tensor).small = item->small;
    }
  }
  std::vector<std::string> flattened;
  for (const std::string &name : choice.outputs)
    llvm::append_range(flattened, lists.contains(name) ? ArrayRef(lists[name]) : ArrayRef(name));
  ImportResult module = model.finish(flattened, [&](StringRef name) -> std::optional<Value> {
    const Item *item = elements.contains(name) ? &elements[name] : scope.find(name);
    if (!item)
      return std::nullopt;
    if (item->kind == Item::Stacked)
      model.report("output \"" + name +
                   "\" is a sequence whose length is dynamic; fix what decides it with --dim, "
                   "--shape or --const");
    else if (item->kind != Item::Tensor && item->kind != Item::Failed)
      model.report("\"" + name + "\" is a sequence or an empty optional, not a tensor");
    if (!item->tensor || !item->small)
      return item->tensor;
    model.locate(name, "output");
    return toBytes(graph, item->tensor, item->small);
  });
  if (module)
    findings.annotate(**module);
  return module;
}

} // namespace tenon::onnx
