// Checked access to a node's inputs and attributes.
#include "compiler/import/onnx/Node.h"

#include "compiler/import/onnx/GraphImporter.h"
#include "compiler/import/onnx/SmallTypes.h"
#include "compiler/import/onnx/ml/Labels.h"

namespace tenon::onnx {

/// The values are ONNX's.
enum class Node::AttributeType : uint8_t {
  Float = 1,
  Int,
  String,
  Tensor,
  Graph,
  Floats,
  Ints,
  Strings
};

static constexpr const char *attributeTypeNames[] = {"",         "a float",  "an integer",
                                                     "a string", "a tensor", "a graph",
                                                     "floats",   "integers", "strings"};
static constexpr int sparseTensorAttribute = 11;

Node::Node(GraphImporter &importer, Scope &scope, const NodeProto &proto, ArrayRef<Item> inputs)
    : NodeReader(importer.getModel()), importer(importer), scope(scope), proto(proto),
      inputs(inputs) {
  for (const AttributeProto &attribute : proto.attribute())
    if (const AttributeProto *value = scope.frame.resolve(attribute))
      attributes.push_back({attribute.name(), value});
}

int64_t Node::getOpset() const { return scope.frame.getOpset(proto.domain()); }

Value Node::input(size_t index) {
  if (!hasInput(index))
    return graph.fail("input {0} is missing", index);
  if (inputs[index].kind != Item::Tensor)
    return graph.fail("input {0} is a sequence but must be a tensor", index);
  return inputs[index].tensor;
}

SmallVector<Value> Node::uniformInputs(size_t first) {
  SmallVector<Value> values;
  for (size_t index : llvm::seq(first, inputs.size()))
    if (Value value = values.emplace_back(input(index));
        elementTypeOf(value) != elementTypeOf(values[0]))
      graph.fail("input {0} is {1} but input {2} is {3}; they need one element type", index,
                 typeOf(value).str(), first, typeOf(values[0]).str());
  return values;
}

std::vector<Value> Node::sequenceInput(size_t index) {
  Item item = getItem(index);
  if (item.kind == Item::Stacked)
    graph.fail("input {0} is a sequence whose length is dynamic, which this operator does not take",
               index);
  else if (item.kind == Item::Appended)
    graph.fail("input {0} is a sequence that a loop of dynamic length carries, which may only "
               "append to it",
               index);
  else if (item.kind != Item::Sequence)
    graph.fail("input {0} must be a sequence", index);
  return item.elements;
}

size_t Node::getOutputCount() const { return proto.output_size(); }

bool Node::isOutputUsed(size_t index) const {
  return index < getOutputCount() && scope.usedNames.contains(proto.output(int(index)));
}

bool Node::givesModelOutput() const {
  return llvm::any_of(proto.output(),
                      [&](StringRef name) { return llvm::is_contained(scope.outputs, name); });
}

bool Node::isModelOutput(size_t index) const {
  return index < getOutputCount() && llvm::is_contained(scope.outputs, proto.output(int(index)));
}

bool Node::isOnlyReshaped() const {
  return llvm::none_of(proto.output(),
                       [&](StringRef name) { return scope.shapedNames.contains(name); });
}

bool Node::mayRoundActivations() const { return model.getOptions().roundsActivations; }

bool Node::isInStatefulModel() const { return !model.getOptions().states.empty(); }

bool Node::growsAsState(const Expr &extent) const {
  return model.getOptions().maxDims.contains(extent.getSymbol().str());
}

bool Node::hasAttribute(StringRef name) const {
  return std::ranges::find(attributes, name, &Attribute::name) != attributes.end();
}

void Node::ignore(ArrayRef<StringRef> names) {
  for (Attribute &attribute : attributes)
    attribute.isRead |= llvm::is_contained(names, attribute.name);
}

const AttributeProto *Node::read(StringRef name, AttributeType type, bool isRequired) {
  Attribute *attribute = std::ranges::find(attributes, name, &Attribute::name);
  if (attribute == attributes.end()) {
    if (isRequired)
      graph.fail("the attribute \"{0}\" is missing", name);
    return nullptr;
  }
  attribute->isRead = true;
  int actual = attribute->value->type(); // 0 in the oldest files
  if (actual == 0 || actual == int(type) ||
      (actual == sparseTensorAttribute && type == AttributeType::Tensor))
    return attribute->value;
  graph.fail("the attribute \"{0}\" must be {1}", name, attributeTypeNames[int(type)]);
  return nullptr;
}

int64_t Node::getInt(StringRef name, std::optional<int64_t> fallback) {
  const AttributeProto *attribute = read(name, AttributeType::Int, !fallback);
  return attribute ? attribute->i() : fallback.value_or(1);
}

double Node::getFloat(StringRef name, std::optional<float> fallback) {
  const AttributeProto *attribute = read(name, AttributeType::Float, !fallback);
  return attribute ? attribute->f() : fallback.value_or(1);
}

StringRef Node::getString(StringRef name, std::optional<StringRef> fallback) {
  const AttributeProto *attribute = read(name, AttributeType::String, !fallback);
  return attribute ? StringRef(attribute->s()) : fallback.value_or("");
}

StringRef Node::getChoice(StringRef name, ArrayRef<StringRef> choices) {
  StringRef choice = getString(name, "");
  if (llvm::is_contained(choices, choice))
    return choice;
  if (!choice.empty())
    graph.fail("the attribute \"{0}\" is \"{1}\" but must be one of {2}", name, choice,
               llvm::join(choices, ", "));
  return choices[0];
}

SmallVector<int64_t> Node::getInts(StringRef name, Axes fallback) {
  const AttributeProto *attribute = read(name, AttributeType::Ints, /*isRequired=*/false);
  return attribute ? llvm::to_vector(attribute->ints()) : llvm::to_vector(fallback);
}

SmallVector<double> Node::getFloats(StringRef name) {
  const AttributeProto *attribute = read(name, AttributeType::Floats, /*isRequired=*/false);
  return attribute ? llvm::to_vector_of<double>(attribute->floats()) : SmallVector<double>();
}

SmallVector<StringRef> Node::getStrings(StringRef name) {
  const AttributeProto *attribute = read(name, AttributeType::Strings, /*isRequired=*/false);
  return attribute ? llvm::to_vector_of<StringRef>(attribute->strings()) : SmallVector<StringRef>();
}

SmallVector<int64_t> Node::getAxesInOrder(Axes axes, int64_t rank) {
  if (axes.empty())
    return llvm::to_vector(llvm::seq(rank));
  graph.normalizeAxes(axes, rank); // refuses repeats
  return llvm::map_to_vector(axes, [&](int64_t axis) { return graph.normalizeAxis(axis, rank); });
}

ElementType Node::getElementType(StringRef name, std::optional<ElementType> fallback) {
  int64_t number = getInt(name, fallback ? std::optional<int64_t>(0) : std::nullopt);
  if (fallback && number == 0)
    return *fallback;
  ElementType type = ElementType::F32;
  if (llvm::Error error = decodeElementType(number).moveInto(type))
    graph.fail(std::move(error));
  return type;
}

HostTensor Node::getTensor(StringRef name) {
  HostTensor tensor(ElementType::F32, {});
  if (const AttributeProto *attribute = read(name, AttributeType::Tensor, /*isRequired=*/true)) {
    TensorReader &reader = importer.getTensorReader();
    llvm::Expected<HostTensor> result = attribute->has_sparse_tensor()
                                            ? reader.read(attribute->sparse_tensor())
                                            : reader.read(attribute->t());
    if (llvm::Error error = std::move(result).moveInto(tensor))
      graph.fail("the attribute \"{0}\": {1}", name, llvm::toString(std::move(error)));
  }
  return tensor;
}

Item Node::getConstant(StringRef name) {
  Value stored = graph.constant(getTensor(name));
  const AttributeProto *attribute = read(name, AttributeType::Tensor, /*isRequired=*/true);
  if (graph.hasFailed())
    return stored;
  return fromStored(graph, stored,
                    attribute->has_sparse_tensor() ? findSmallType(attribute->sparse_tensor())
                                                   : findSmallType(attribute->t()));
}

std::optional<SmallVector<StringRef>> Node::findStringTensor(StringRef name) {
  const AttributeProto *attribute = read(name, AttributeType::Tensor, /*isRequired=*/false);
  if (!attribute || attribute->t().data_type() != stringDataType)
    return std::nullopt;
  return llvm::to_vector_of<StringRef>(attribute->t().string_data());
}

Results Node::inlineSubgraph(StringRef name, ArrayRef<Item> arguments) {
  const AttributeProto *attribute = read(name, AttributeType::Graph, /*isRequired=*/true);
  // Before IR version 4, a graph had to list its initializers after its real inputs.
  auto isWeight = [&](const ValueInfoProto &input) {
    return llvm::any_of(attribute->g().initializer(),
                        [&](const TensorProto &weight) { return weight.name() == input.name(); });
  };
  if (attribute &&
      (size_t(attribute->g().input_size()) < arguments.size() ||
       !llvm::all_of(llvm::drop_begin(attribute->g().input(), arguments.size()), isWeight)))
    graph.fail("the graph \"{0}\" has {1} inputs but must have {2}", name,
               attribute->g().input_size(), arguments.size());
  if (graph.hasFailed())
    return {};
  hasInlined = true;
  // In every operator that has a subgraph, its last inputs and outputs stand for the node's last.
  Results typed(arguments.begin(), arguments.end());
  for (auto [argument, input] : llvm::zip(llvm::reverse(typed), llvm::reverse(inputs)))
    if (!argument.small)
      argument.small = input.small;
  Results results = importer.inlineSubgraph(attribute->g(), scope, typed);
  if (llvm::any_of(results, [](const Item &result) { return result.isText(); }))
    graph.fail("the graph \"{0}\" gives the element type string, which is not supported", name);
  inlinedTypes = llvm::map_to_vector(results, [](const Item &item) { return item.small; });
  return results;
}

void Node::passOnSmallTypes(Results &results) const {
  for (auto [result, small] : llvm::zip(llvm::reverse(results), llvm::reverse(inlinedTypes)))
    result.small = small;
}

bool Node::takesVector(StringRef name, int position) {
  const AttributeProto *attribute = read(name, AttributeType::Graph, /*isRequired=*/true);
  return attribute && position < attribute->g().input_size() &&
         attribute->g().input(position).type().tensor_type().shape().dim_size() == 1;
}

void Node::discard(Operation *op) { model.discard(op); }

bool Node::reportFaults() {
  ignore({"consumed_inputs"}); // a hint of opset 1, which converters leave behind in later ones
  // To skip an attribute silently would be to compute something else. Tools mark theirs with "_".
  for (const Attribute &attribute : attributes)
    if (!attribute.isRead && !attribute.name.starts_with("_"))
      graph.fail("the attribute \"{0}\" is repeated or has no meaning here in opset {1}",
                 attribute.name, getOpset());
  return NodeReader::reportFaults();
}

} // namespace tenon::onnx
