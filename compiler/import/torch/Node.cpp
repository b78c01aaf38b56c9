// Turns the arguments of a call into what its operator asks for.
#include "compiler/import/torch/Node.h"

#include "compiler/import/torch/GraphImporter.h"

namespace tenon::torch {
namespace {

using enum ElementType;

int getCategory(ElementType type) {
  return isComplex(type) ? 3 : isFloat(type) ? 2 : isInteger(type) ? 1 : 0;
}

/// A weaker operand has a say only if it is of a higher category.
std::optional<ElementType> combine(std::optional<ElementType> strong,
                                   std::optional<ElementType> weak) {
  if (!strong || !weak || getCategory(*strong) >= getCategory(*weak))
    return strong ? strong : weak;
  return isFloat(*strong) ? promote(*strong, Complex64) : *weak;
}

} // namespace

Node::Node(GraphImporter &importer, Scope &scope, const Call &call, StringRef name, Value self)
    : importer(importer), graph(importer.model.getGraph()), scope(scope), call(call), name(name),
      givenSelf(self), isRead(call.inputs.size()) {}

StringRef Node::getOverload() const { return call.target.rsplit('.').second; }

StringRef Node::getArgumentName(size_t position) const {
  return position < call.inputs.size() ? call.inputs[position].first : position ? "other" : "self";
}

const Argument *Node::peek(StringRef argument) const {
  for (const auto &[key, value] : call.inputs)
    if (key == argument)
      return value.kind == Argument::None ? nullptr : &value;
  return nullptr;
}

const Argument *Node::find(StringRef argument) {
  ignore(argument);
  return peek(argument);
}

const Argument *Node::require(StringRef argument, bool hasFallback) {
  const Argument *found = find(argument);
  if (!found && !hasFallback)
    graph.fail("it lacks the argument \"{0}\"", argument);
  return found;
}

void Node::ignore(ArrayRef<StringRef> arguments) {
  for (auto [input, flag] : llvm::zip(call.inputs, isRead))
    flag |= llvm::is_contained(arguments, input.first);
}

void Node::refuseUnread() {
  ignore({"dtype", "pin_memory", "non_blocking"});
  for (auto [input, flag] : llvm::zip(call.inputs, isRead))
    if (!flag && input.second.kind != Argument::None && input.second.kind != Argument::Setting)
      graph.fail("its argument \"{0}\" is not supported", input.first);
}

bool Node::has(StringRef argument) { return find(argument); }

bool Node::isTensor(StringRef argument) const {
  const Argument *found = peek(argument);
  return found && found->kind == Argument::Name && scope.graph.tensors.contains(found->text);
}

bool Node::isList(StringRef argument) const {
  return peek(argument) && peek(argument)->kind == Argument::List;
}

bool Node::isString(StringRef argument) const {
  return peek(argument) && peek(argument)->kind == Argument::String;
}

bool Node::isZero(StringRef argument) {
  const Argument *found = find(argument);
  if (found && (found->kind == Argument::Int || found->kind == Argument::Bool))
    return found->integer == 0;
  return found && (found->kind == Argument::Float || found->kind == Argument::Complex) &&
         found->real == 0 && found->imaginary == 0;
}

bool Node::isData(StringRef argument) {
  return llvm::any_of(findList(argument), [&](const Argument &element) {
    if (element.kind != Argument::Name)
      return false;
    Item item = resolve(element);
    return !item.formula && !findExprs(read(item));
  });
}

//===--- Tensors ---===//

Item Node::resolve(const Argument &argument) {
  if (givenSelf && &argument == &call.inputs[0].second)
    return givenSelf;
  return importer.resolve(scope, argument);
}

Value Node::read(const Item &item) { return importer.read(item); }

Value Node::tensor(StringRef argument) {
  const Argument *found = require(argument, false);
  return found ? read(resolve(*found)) : graph.fail("");
}

Value Node::tensor(StringRef argument, int64_t rank) {
  Value value = tensor(argument);
  if (rankOf(value) == rank)
    return value;
  graph.fail("\"{0}\" is {1} but must have rank {2}", argument, typeOf(value).str(), rank);
  return graph.splat(elementTypeOf(value), Shape(rank, 1), 0);
}

Value Node::tensorAs(StringRef argument, ElementType type, std::optional<double> fallback) {
  const Argument *found = require(argument, fallback.has_value());
  if (!found || found->kind == Argument::Float)
    return graph.scalar(type, found ? found->real : fallback.value_or(0));
  if (found->kind != Argument::Int && found->kind != Argument::Bool)
    return graph.convert(tensor(argument), type);
  // A cast from a float would saturate where PyTorch wraps, and lose the low bits of a large one.
  if (!isInteger(type))
    return graph.scalar(type, double(found->integer));
  HostTensor number(type, {});
  std::memcpy(number.getMutableData(), &found->integer, getByteSize(type));
  return graph.constant(number);
}

ArrayRef<Argument> Node::findList(StringRef argument) {
  const Argument *found = find(argument);
  if (!found)
    return {};
  return found->kind == Argument::List ? ArrayRef(found->list) : ArrayRef(*found);
}

SmallVector<Value> Node::optionalTensors(StringRef argument) {
  return llvm::map_to_vector(findList(argument), [&](const Argument &element) {
    return element.kind == Argument::None ? Value() : read(resolve(element));
  });
}

SmallVector<Value> Node::tensors(StringRef argument) {
  return llvm::map_to_vector(findList(argument),
                             [&](const Argument &element) { return read(resolve(element)); });
}

ElementType Node::promote(ArrayRef<StringRef> arguments) {
  // Of tensors with axes, of those without, and of Python's numbers.
  std::optional<ElementType> types[3];
  for (StringRef argument : arguments)
    for (const Argument &element : findList(argument)) {
      Item item = resolve(element);
      ElementType type = item.getType();
      int strength = 2;
      if (element.kind == Argument::Name && scope.graph.tensors.contains(element.text))
        strength = rankOf(item.value) == 0;
      else if (!isInteger(type) && type != Bool)
        type = isFloat(type) ? F32 : Complex64;
      types[strength] = tenon::promote(types[strength].value_or(Bool), type);
    }
  return combine(types[0], combine(types[1], types[2])).value_or(F32);
}

//===--- Numbers ---===//

std::optional<Shape> Node::findExprs(Value value) {
  constexpr int64_t maxElements = 1 << 16;
  if (graph.hasFailed() || !provablyLessEqual(elementCountOf(value), maxElements) ||
      getCategory(elementTypeOf(value)) > 1)
    return std::nullopt;
  KnownValues &known = importer.model.getKnownValues();
  if (std::optional<HostTensor> tensor = known.getConstant(value))
    return llvm::map_to_vector<4>(llvm::seq(tensor->getElementCount()),
                                  [&](int64_t at) { return Expr(tensor->getInteger(at)); });
  return known.getExprs(value);
}

Expr Node::toExpr(const Argument &element, StringRef argument, bool isExtent) {
  if (element.kind == Argument::Int || element.kind == Argument::Bool)
    return element.integer;
  Item item = resolve(element);
  if (item.formula && !item.isTruth)
    return *item.formula;
  Value value = graph.reshape(read(item), Expr(1));
  if (getCategory(elementTypeOf(value)) > 1)
    graph.fail("\"{0}\" must be an integer", argument);
  if (graph.hasFailed())
    return 1;
  if (std::optional<Shape> known = findExprs(value))
    return known->front();
  return getDataExtents().getUnboundedExprs(graph.convert(value, I64), !isExtent).front();
}

int64_t Node::toInt(const Argument &element, StringRef argument) {
  Expr value = toExpr(element, argument, false);
  if (!value.isConstant())
    graph.fail("\"{0}\" is {1}, but must be known at compile time; fix the dimensions with --dim",
               argument, value);
  return value.getConstant().value_or(1);
}

double Node::toFloat(const Argument &element, StringRef argument) {
  if (element.kind == Argument::Float)
    return element.real;
  Value value = graph.reshape(read(resolve(element)), {});
  std::optional<HostTensor> known = importer.model.getKnownValues().getConstant(value);
  if (!known || isComplex(known->getElementType()))
    graph.fail("\"{0}\" must be a real number that is known at compile time", argument);
  return known ? known->getDouble(0) : 1;
}

int64_t Node::getInt(StringRef argument, std::optional<int64_t> fallback) {
  const Argument *found = require(argument, fallback.has_value());
  return found ? toInt(*found, argument) : fallback.value_or(1);
}

double Node::getFloat(StringRef argument, std::optional<double> fallback) {
  const Argument *found = require(argument, fallback.has_value());
  return found ? toFloat(*found, argument) : fallback.value_or(1);
}

StringRef Node::getString(StringRef argument, std::optional<StringRef> fallback) {
  const Argument *found = require(argument, fallback.has_value());
  if (found && found->kind != Argument::String)
    graph.fail("\"{0}\" must be a string", argument);
  return found ? found->text : fallback.value_or("");
}

StringRef Node::getChoice(StringRef argument, ArrayRef<StringRef> choices) {
  StringRef choice = getString(argument, choices[0]);
  if (llvm::is_contained(choices, choice))
    return choice;
  graph.fail("\"{0}\" is \"{1}\", but must be one of {2}", argument, choice,
             llvm::join(choices, ", "));
  return choices[0];
}

SmallVector<int64_t> Node::getInts(StringRef argument) {
  return llvm::map_to_vector(findList(argument),
                             [&](const Argument &element) { return toInt(element, argument); });
}

SmallVector<int64_t> Node::getInts(StringRef argument, int64_t count,
                                   std::optional<int64_t> fallback) {
  SmallVector<int64_t> list = getInts(argument);
  if (std::ssize(list) == count)
    return list;
  if (list.size() > 1 || (list.empty() && !fallback))
    graph.fail("\"{0}\" has {1} elements but must have {2}", argument, list.size(), count);
  return SmallVector<int64_t>(std::max<int64_t>(count, 0),
                              list.empty() ? fallback.value_or(1) : list[0]);
}

SmallVector<double> Node::getFloats(StringRef argument) {
  return llvm::map_to_vector(findList(argument),
                             [&](const Argument &element) { return toFloat(element, argument); });
}

int64_t Node::getAxis(StringRef argument, int64_t rank, std::optional<int64_t> fallback) {
  return graph.normalizeAxis(getInt(argument, fallback), std::max<int64_t>(rank, 1));
}

std::optional<ElementType> Node::getType(StringRef argument) {
  const Argument *found = find(argument);
  std::optional<ElementType> type = found ? decodeType(found->integer) : std::nullopt;
  if (found && (found->kind != Argument::Type || !type))
    graph.fail("\"{0}\" is not an element type that Tenon has", argument);
  return type;
}

Expr Node::getExpr(StringRef argument, const std::optional<Expr> &fallback) {
  const Argument *found = require(argument, fallback.has_value());
  return found ? toExpr(*found, argument, false) : fallback.value_or(1);
}

Shape Node::getExprs(StringRef argument) {
  return llvm::map_to_vector<4>(findList(argument), [&](const Argument &element) {
    return toExpr(element, argument, false);
  });
}

Shape Node::getShape(StringRef argument) {
  Shape shape = llvm::map_to_vector<4>(
      findList(argument), [&](const Argument &element) { return toExpr(element, argument, true); });
  graph.require(shape, "\"" + argument + "\" is " + toString(shape) + ", which is negative");
  return shape;
}

//===--- Results ---===//

size_t Node::getResultCount() const { return call.outputs.size(); }

bool Node::isResultUsed(size_t index) const {
  return index < getResultCount() && importer.isUsed(scope, call.outputs[index]);
}

ElementType Node::getResultType(size_t index) {
  StringRef result = index < getResultCount() ? call.outputs[index].text : "";
  if (const Declaration *declared = scope.findDeclaration(result); declared && declared->type)
    return *declared->type;
  if (auto number = scope.graph.numbers.find(result); number != scope.graph.numbers.end())
    return number->second.first;
  graph.fail("its result {0} has no type that Tenon has", index);
  return F32;
}

std::optional<Expr> Node::findResultExtent(int64_t axis) {
  const Declaration *declared =
      call.outputs.empty() ? nullptr : scope.findDeclaration(call.outputs[0].text);
  if (!declared || axis < 0 || axis >= std::ssize(declared->sizes))
    return std::nullopt;
  return importer.evaluate(declared->sizes[axis]);
}

//===--- Memory ---===//

Tensor *Node::findTensor(StringRef argument) {
  const Argument *found = find(argument);
  Tensor *tensor = found ? importer.resolve(scope, *found).tensor : nullptr;
  if (!tensor || !tensor->declaration || !tensor->getOwner().declaration) {
    graph.fail("\"{0}\" must be a tensor", argument);
    return nullptr;
  }
  return tensor;
}

void Node::update(StringRef argument, Value value) {
  if (Tensor *tensor = findTensor(argument))
    tensor->write(importer.model, graph.detach(value), /*isRecorded=*/true);
}

Value Node::overwrite(Value whole, llvm::function_ref<Value(Value)> view, Value part) {
  return torch::overwrite(importer.model, whole, view, part);
}

bool Node::wasOne(int64_t axis) {
  Tensor *tensor = findTensor(getSelfName());
  return tensor && axis < std::ssize(tensor->declaration->sizes) &&
         tensor->declaration->sizes[axis].number == 1;
}

Shape Node::getSelfStrides() {
  Tensor *tensor = findTensor(getSelfName());
  return tensor ? importer.evaluateAll(tensor->declaration->strides) : Shape();
}

Expr Node::getSelfOffset() {
  Tensor *tensor = findTensor(getSelfName());
  return tensor ? importer.evaluateAll(tensor->declaration->offset)[0] : 0;
}

std::pair<Value, Expr> Node::inMemoryOrder(Value value) {
  Tensor *tensor = findTensor(getSelfName());
  if (!tensor)
    return {flatten(graph, value), 0};
  // Only a view is given the owner's value.
  const Declaration &declared = *(givenSelf ? &tensor->getOwner() : tensor)->declaration;
  Shape strides = importer.evaluateAll(declared.strides);
  if (std::ssize(strides) != rankOf(value) || llvm::is_contained(shapeOf(value), 0))
    return {flatten(graph, value), 0};
  SmallVector<int64_t> order = orderByStride(strides);
  value = graph.transpose(value, order);
  Expr offset = importer.evaluateAll(declared.offset)[0];
  for (auto [axis, extent, dense] :
       llvm::zip(order, shapeOf(value), rowMajorStrides(shapeOf(value))))
    if (extent != 1 && strides[axis].evaluateAt(genericExtent) != dense.evaluateAt(genericExtent))
      graph.fail("it reads the memory of a tensor that has gaps; make that contiguous");
  return {flatten(graph, value), offset};
}

//===--- Operators of higher order ---===//

size_t Node::getArgumentCount() const { return call.inputs.size(); }

Results Node::getItems(size_t first, size_t end) {
  Results items;
  if (end > call.inputs.size())
    graph.fail("it has {0} arguments but needs {1}", call.inputs.size(), end);
  for (size_t position = first; position < std::min(end, call.inputs.size()); ++position) {
    isRead[position] = true;
    const Argument &argument = call.inputs[position].second;
    for (const Argument &each :
         argument.kind == Argument::List ? ArrayRef(argument.list) : ArrayRef(argument))
      items.push_back(each.kind == Argument::None || each.kind >= Argument::String ? Item()
                                                                                   : resolve(each));
  }
  return items;
}

Results Node::inlineGraph(size_t position, ArrayRef<Item> arguments) {
  if (position >= call.inputs.size() || !call.inputs[position].second.graph) {
    graph.fail("its argument {0} must be a graph", position);
    return {};
  }
  isRead[position] = true;
  return importer.inlineGraph(*call.inputs[position].second.graph, arguments);
}

bool &Node::recordsGradients() { return importer.recordsGradients; }

Value Node::makeKey() { return importer.model.getRandomKeys().make(graph); }

DataExtents &Node::getDataExtents() { return importer.model.getDataExtents(); }

} // namespace tenon::torch
