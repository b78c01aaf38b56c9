// Fits a model's node to the definition of its operator: the types, dimensions and attributes.
#include "compiler/import/graph/Definition.h"

#include "compiler/dialect/Extern.h"
#include "compiler/import/ModelBuilder.h"
#include "compiler/import/Suggest.h"
#include "compiler/import/graph/Spelling.h"

namespace tenon::graph {
namespace {

/// `tensor` under another type, unless that changes one of its integers or drops a fraction.
std::optional<HostTensor> convertNumbers(const HostTensor &tensor, ElementType type) {
  ElementType from = tensor.getElementType();
  if (from == type)
    return tensor;
  if (isComplex(from) || isComplex(type))
    return std::nullopt;
  HostTensor converted(type, tensor.getShape());
  for (int64_t position : llvm::seq(tensor.getElementCount())) {
    converted.set(position, tensor.getDouble(position));
    if (!isFloat(type) && (converted.getDouble(position) != tensor.getDouble(position) ||
                           converted.getInteger(position) != tensor.getInteger(position)))
      return std::nullopt;
  }
  return converted;
}

class Binder {
public:
  Binder(GraphBuilder &graph, const Definition &definition)
      : graph(graph), definition(definition) {}

  void bind(ArrayRef<Value> inputs, ArrayRef<GivenAttribute> attributes) {
    while (!inputs.empty() && !inputs.back())
      inputs = inputs.drop_back();
    if (inputs.size() != definition.inputs.size() || llvm::is_contained(inputs, nullptr))
      graph.fail("it has {0} inputs, but {1} declares {2}",
                 inputs.size() - llvm::count(inputs, nullptr), definition.path,
                 definition.inputs.size());
    checkNames(attributes);
    if (graph.hasFailed())
      return;
    // Attributes go first, so that one which is a dimension too gives that its value.
    SmallVector<Value> constants;
    for (const Parameter &parameter : definition.attributes)
      constants.push_back(bindAttribute(
          parameter, parameter.type ? *parameter.type : elementTypeOf(inputs[0]), attributes));
    arguments.assign(inputs);
    arguments.append(constants);
    SmallVector<const Parameter *> parameters;
    for (const Parameter &parameter :
         llvm::concat<const Parameter>(definition.inputs, definition.attributes))
      parameters.push_back(&parameter);
    for (auto [parameter, argument] : llvm::zip_equal(parameters, arguments))
      bindDims(*parameter, argument);
    for (auto [parameter, argument] : llvm::zip_equal(parameters, arguments))
      if (parameter->shape && !graph.hasFailed())
        argument = graph.conform(argument, typeOf(argument).withShape(resolve(*parameter)),
                                 "\"" + parameter->name + "\"");
    for (auto [parameter, argument] : llvm::zip_equal(parameters, arguments))
      bindings.tensors[parameter->name] = argument;
  }

  SmallVector<Value> callFunction() {
    // The reader has seen to it that an output which follows the first input has one.
    SmallVector<TensorType> types;
    for (const Parameter &output : definition.outputs)
      types.push_back(
          TensorType::get(graph.getOpBuilder().getContext(),
                          output.type ? *output.type : elementTypeOf(arguments[0]),
                          output.shape ? resolve(output) : Shape(shapeOf(arguments[0]))));
    Extern callee{definition.function, definition.gradient};
    for (const Parameter &attribute : definition.attributes)
      callee.keys.push_back(attribute.name);
    return callExtern(graph, callee, arguments, types);
  }

  Bindings bindings;

private:
  /// To skip an attribute silently would be to compute something else. Tools mark theirs with "_".
  void checkNames(ArrayRef<GivenAttribute> attributes) {
    auto names = llvm::map_to_vector(definition.attributes,
                                     [](const Parameter &each) { return StringRef(each.name); });
    for (const GivenAttribute &given : attributes)
      if (!llvm::is_contained(names, given.name) && !given.name.starts_with("_"))
        graph.fail("it has the attribute \"{0}\", which {1} does not declare{2}", given.name,
                   definition.path, suggest(given.name, names, "; add it to \"attributes\""));
  }

  Value bindAttribute(const Parameter &parameter, ElementType type,
                      ArrayRef<GivenAttribute> attributes) {
    const auto *given = std::ranges::find(attributes, parameter.name, &GivenAttribute::name);
    bool isGiven = given != attributes.end();
    if (!isGiven && !parameter.byDefault)
      return graph.fail("the attribute \"{0}\" is missing, and {1} gives it no default",
                        parameter.name, definition.path);
    std::optional<HostTensor> value =
        convertNumbers(isGiven ? given->value : *parameter.byDefault, type);
    if (!value || (isGiven && given->isText != parameter.isText))
      return graph.fail("the attribute \"{0}\" does not fit {1}{2}, which {3} declares",
                        parameter.name, parameter.type ? "" : getName(type), parameter.str(),
                        definition.path);
    if (value->getShape().empty() && parameter.type && isInteger(type))
      bindings.dims[parameter.name] = value->getInteger(0);
    bindings.attributes[parameter.name] = {parameter.name, *value, parameter.isText};
    return graph.constant(*value);
  }

  /// The first tensor to have a dimension, or leading axes, decides them.
  void bindDims(const Parameter &parameter, Value argument) {
    ShapeRef actual = shapeOf(argument), declared = parameter.shape ? *parameter.shape : ShapeRef();
    if (parameter.type.value_or(elementTypeOf(argument)) != elementTypeOf(argument) ||
        actual.size() < declared.size() ||
        (parameter.shape && !parameter.hasLeadingAxes && actual.size() != declared.size())) {
      graph.fail("\"{0}\" is {1}, but {2} declares {3}", parameter.name, typeOf(argument).str(),
                 definition.path, parameter.str());
      return;
    }
    if (parameter.hasLeadingAxes && !leadingAxes)
      leadingAxes = Shape(actual.drop_back(declared.size()));
    for (auto [extent, value] : llvm::zip_equal(declared, actual.take_back(declared.size())))
      if (StringRef symbol = extent.getSymbol(); !symbol.empty())
        bindings.dims.try_emplace(symbol, value);
  }

  /// The reader has checked that each dimension is bound.
  Shape resolve(const Parameter &parameter) const {
    Shape shape = parameter.hasLeadingAxes ? *leadingAxes : Shape();
    for (const Expr &extent : *parameter.shape)
      shape.push_back(extent.substitute([&](const Atom &symbol) -> std::optional<Expr> {
        return bindings.dims.lookup(symbol.name);
      }));
    return shape;
  }

  GraphBuilder &graph;
  const Definition &definition;
  SmallVector<Value> arguments; ///< the inputs, then the attributes
  std::optional<Shape> leadingAxes;
};

} // namespace

std::string Parameter::str() const {
  if (isText)
    return "text";
  std::string text = type ? getName(*type).str() : "";
  if (!shape)
    return text;
  SmallVector<std::string> extents(hasLeadingAxes, "...");
  llvm::append_range(extents, llvm::map_range(*shape, printExtent));
  return text + "[" + llvm::join(extents, ", ") + "]";
}

HostTensor makeTextTensor(StringRef text) {
  return HostTensor::from<char>(ElementType::U8, {std::ssize(text) + 1},
                                ArrayRef(text.data(), text.size()));
}

std::optional<AttributeValue> convertAttribute(const GivenAttribute &given, AttributeKind kind) {
  const HostTensor &value = given.value;
  if (given.isText != (kind == AttributeKind::Text))
    return std::nullopt;
  if (given.isText)
    return std::string(value.getData(), value.getElementCount() - 1);
  if (kind == AttributeKind::Number && value.getShape().empty())
    return value.getDouble(0);
  std::optional<HostTensor> whole = convertNumbers(value, ElementType::I64);
  if (!whole || value.getShape().size() != (kind == AttributeKind::Integers ? 1 : 0))
    return std::nullopt;
  if (kind == AttributeKind::Integers)
    return Integers(ArrayRef(whole->getData<int64_t>(), whole->getElementCount()));
  if (kind == AttributeKind::Flag)
    return whole->getInteger(0) != 0;
  if (kind == AttributeKind::Integer)
    return whole->getInteger(0);
  return std::nullopt;
}

std::optional<SmallVector<Value>> inlineDefinition(ModelBuilder &model,
                                                   const Definition &definition,
                                                   ArrayRef<Value> inputs,
                                                   ArrayRef<GivenAttribute> attributes) {
  Binder binder(model.getGraph(), definition);
  binder.bind(inputs, attributes);
  if (model.reportGraphError())
    return std::nullopt;
  if (definition.function.empty())
    return inlineBody(model, definition.body, binder.bindings);
  SmallVector<Value> results = binder.callFunction();
  return model.reportGraphError() ? std::nullopt : std::optional(results);
}

} // namespace tenon::graph
