// Finds which values are constant or depend only on symbols, and evaluates those on demand.
#include "compiler/reference/KnownValues.h"

#include "compiler/dialect/Limits.h"
#include "compiler/dialect/Sizes.h"
#include "compiler/reference/Kernels.h"
#include "compiler/reference/Work.h"

namespace tenon {

using namespace reference;

namespace {

/// Shapes, paddings and the like have a few elements for each axis.
constexpr int64_t maxSymbolicElements = 64;

std::optional<Numbers> getSmallShape(Value value) {
  std::optional<int64_t> count = typeOf(value).getElementCount().getConstant();
  return count && *count <= maxSymbolicElements ? getStaticShape(shapeOf(value)) : std::nullopt;
}

/// A longer loop is not run at compile time.
constexpr int64_t maxIterations = 1 << 12;

bool mentionsSymbols(Operation *op) {
  return llvm::any_of(op->getResults(),
                      [](Value result) { return !getStaticShape(shapeOf(result)); }) ||
         llvm::any_of(op->getAttrs(), [](mlir::NamedAttribute attribute) {
           auto exprs = dyn_cast<ExprsAttr>(attribute.getValue());
           return exprs && !getStaticShape(exprs.getValue());
         });
}

/// Visits `root` and what it is computed from, operands first, but no value that `isDone`.
/// Visiting must make a value done. Graphs are too deep for recursion.
void visitOperandsFirst(Value root, llvm::function_ref<bool(Value)> isDone,
                        llvm::function_ref<void(Value)> visit) {
  SmallVector<std::pair<Value, bool>> stack{{root, false}};
  while (!stack.empty()) {
    auto [value, hasOperands] = stack.pop_back_val();
    if (isDone(value))
      continue;
    if (hasOperands || !value.getDefiningOp()) {
      visit(value);
      continue;
    }
    stack.push_back({value, true});
    for (Value operand : getDependencies(value.getDefiningOp()))
      stack.push_back({operand, false});
  }
}

/// The tensor of integer or bool elements that are all numbers.
std::optional<HostTensor> toTensor(ArrayRef<SymbolicNumber> elements, TensorType type) {
  if (isFloat(type.getElementType()))
    return std::nullopt;
  HostTensor wide(ElementType::I64, *getStaticShape(type.getShape()));
  for (auto [position, element] : llvm::enumerate(elements)) {
    if (!element.numerator.isConstant())
      return std::nullopt;
    wide.getMutableData<int64_t>()[position] = element.numerator.getConstantTerm();
  }
  HostTensor tensor(type.getElementType(), wide.getShape());
  if (!elements.empty())
    evaluateMap(Function::Cast, wide, tensor);
  return tensor;
}

} // namespace

bool KnownValues::isConstant(Value value) {
  analyze(value);
  return facts[value].isConstant;
}

std::optional<HostTensor> KnownValues::getConstant(Value root) {
  analyze(root);
  auto isDone = [&](Value value) { return facts[value].tensor || !facts[value].isConstant; };
  visitOperandsFirst(root, isDone, [&](Value value) {
    Operation *op = value.getDefiningOp();
    SmallVector<HostTensor> operands;
    SmallVector<Value> dependencies = getDependencies(op);
    for (Value operand : dependencies)
      if (const std::optional<HostTensor> &tensor = facts[operand].tensor)
        operands.push_back(*tensor);
    Facts &known = facts[value];
    if (operands.size() == dependencies.size() && canAfford(op))
      if (auto results = llvm::expectedToOptional(evaluateOp(op, operands, {})))
        known.tensor = (*results)[cast<mlir::OpResult>(value).getResultNumber()];
    known.isConstant = known.tensor.has_value();
  });
  return facts[root].tensor;
}

std::optional<Shape> KnownValues::getExprs(Value value) {
  ElementType type = elementTypeOf(value);
  if (isFloat(type) || isComplex(type) || !getStaticShape(shapeOf(value)))
    return std::nullopt;
  analyze(value);
  if (std::optional<Elements> &symbolic = facts[value].elements)
    enforcePremises(value.getDefiningOp(), *symbolic);
  std::optional<Elements> elements = getElements(value);
  if (!elements)
    return std::nullopt;
  return llvm::map_to_vector<4>(*elements, [](const SymbolicNumber &x) { return x.numerator; });
}

void KnownValues::enforcePremises(Operation *op, Elements &elements) {
  for (SymbolicNumber &element : elements)
    for (const Premise &premise : std::exchange(element.premises, {}))
      enforce(op, premise);
}

bool KnownValues::canAfford(Operation *op) {
  if (auto constant = dyn_cast<ConstantOp>(op)) {
    storedElements += elementCountOf(constant).getConstantTerm();
    return true;
  }
  // Arithmetic on shapes goes on whatever else has been spent.
  constexpr double negligible = 512;
  double needed = estimateWork(op);
  if (needed <= negligible)
    return true;
  if (work + needed > double(getMaxEvaluatedElements(storedElements)))
    return false;
  work += needed;
  return true;
}

void KnownValues::analyze(Value root) {
  visitOperandsFirst(
      root, [&](Value value) { return facts.contains(value); },
      [&](Value value) {
        auto result = dyn_cast<mlir::OpResult>(value);
        Facts derived = result ? deriveFacts(result) : Facts();
        facts[value] = std::move(derived);
      });
}

KnownValues::Facts KnownValues::deriveFacts(mlir::OpResult result) {
  Operation *op = result.getOwner();
  if (auto ifOp = dyn_cast<IfOp>(op))
    if (std::optional<HostTensor> condition = getConstant(ifOp.getCondition())) {
      mlir::Block &taken = op->getRegion(condition->getInteger(0) ? 0 : 1).front();
      Value yielded = taken.getTerminator()->getOperand(result.getResultNumber());
      std::optional<HostTensor> tensor = getConstant(yielded);
      // The sizes that the branch defines mean nothing outside it.
      return {tensor.has_value(), tensor,
              Sizes(op).empty() ? facts[yielded].elements : std::nullopt};
    }
  if (isa<ExternOp>(op))
    return {};
  if (auto loop = dyn_cast<LoopOp>(op);
      loop && !(loop.hasCount() && provablyLessEqual(loop.getTripCount(), maxIterations)))
    return {};
  auto allOperands = [&](auto holds) {
    return llvm::all_of(getDependencies(op), [&](Value operand) { return holds(facts[operand]); });
  };
  if (allOperands([](const Facts &known) { return known.isConstant; }) && !mentionsSymbols(op))
    return {.isConstant = true};
  if (op->getNumRegions() > 0 ||
      !allOperands([](const Facts &known) { return known.isConstant || known.elements; }))
    return {};
  std::optional<Elements> elements = deriveElements(op);
  if (!elements)
    return {};
  if (std::optional<HostTensor> tensor = toTensor(*elements, typeOf(result))) {
    enforcePremises(op, *elements);
    return {.isConstant = true, .tensor = tensor};
  }
  return {.elements = elements};
}

std::optional<KnownValues::Elements> KnownValues::getElements(Value value) {
  // A list of sizes, such as a split's, can be longer than is worth following symbolically.
  constexpr int64_t maxListElements = 1 << 16;
  if (!facts[value].isConstant)
    return facts[value].elements;
  ElementType type = elementTypeOf(value);
  if (isComplex(type) || typeOf(value).getElementCount().getConstantTerm() > maxListElements)
    return std::nullopt;
  std::optional<HostTensor> tensor = getConstant(value);
  if (!tensor)
    return std::nullopt;
  Elements elements;
  for (int64_t position : llvm::seq(tensor->getElementCount())) {
    std::optional<SymbolicNumber> number =
        isFloat(type) ? SymbolicNumber::fromFloat(tensor->getDouble(position))
                      : SymbolicNumber{tensor->getInteger(position)};
    if (!number || (type == ElementType::U64 && tensor->getInteger(position) < 0))
      return std::nullopt;
    elements.push_back(*number);
  }
  return elements;
}

/// Has the evaluator move each element's place in a list, in place of the element.
std::optional<KnownValues::Elements> KnownValues::moveElements(Operation *op,
                                                               ArrayRef<int64_t> shape) {
  Elements list;
  SmallVector<HostTensor> operands;
  for (Value operand : op->getOperands()) {
    if (isa<GatherOp, ScatterOp>(op) && operands.size() >= (isa<GatherOp>(op) ? 1 : 2)) {
      std::optional<HostTensor> indices = getConstant(operand);
      if (!indices)
        return std::nullopt;
      operands.push_back(*indices);
      continue;
    }
    std::optional<Elements> elements = getElements(operand);
    if (!elements)
      return std::nullopt;
    auto places = llvm::to_vector(llvm::seq<int64_t>(list.size(), list.size() + elements->size()));
    operands.push_back(
        HostTensor::from<int64_t>(ElementType::I64, *getStaticShape(shapeOf(operand)), places));
    llvm::append_range(list, *elements);
  }
  HostTensor places(ElementType::I64, shape);
  if (llvm::errorToBool(evaluateMovement(op, operands, {}, places)))
    return std::nullopt;
  Elements elements;
  for (int64_t place : ArrayRef(places.getData<int64_t>(), places.getElementCount()))
    elements.push_back(list[place]);
  return elements;
}

std::optional<KnownValues::Elements> KnownValues::deriveElements(Operation *op) {
  Value result = op->getResult(0);
  std::optional<Numbers> shape = getSmallShape(result);
  if (!shape || isComplex(elementTypeOf(result)))
    return std::nullopt;
  Elements elements;
  int64_t count = typeOf(result).getElementCount().getConstantTerm();
  if (count == 0)
    return elements;
  if (isMovement(op))
    return moveElements(op, *shape);
  if (auto dims = dyn_cast<DimsOp>(op)) {
    for (const Expr &value : dims.getValues())
      elements.push_back({value});
    return elements;
  }
  if (!isa<MapOp, ReduceOp>(op))
    return std::nullopt;

  SmallVector<Elements> operands;
  for (Value operand : op->getOperands()) {
    std::optional<Elements> known = getElements(operand);
    if (!known || known->empty())
      return std::nullopt;
    operands.push_back(std::move(*known));
  }
  ElementType type = elementTypeOf(op->getOperands().back());
  auto map = dyn_cast<MapOp>(op);
  auto reduce = dyn_cast<ReduceOp>(op);
  Groups groups;
  if (reduce)
    groups = Groups::alongAxes(*getStaticShape(shapeOf(reduce.getInput())), reduce.getAxes());
  for (int64_t position : llvm::seq(count)) {
    std::optional<SymbolicNumber> value;
    if (map) {
      auto scalars =
          llvm::map_to_vector(operands, [&](const Elements &all) { return all[position]; });
      value =
          applySymbolically(map.getFunction(), scalars, type, elementTypeOf(result), bool(enforce));
    } else {
      const SymbolicNumber *start = &operands[0][groups.starts[position]];
      value = *start;
      for (int64_t member : llvm::drop_begin(groups.members))
        if (value)
          value = applySymbolically(reduce.getFunction(), {*value, start[member]}, type, type,
                                    bool(enforce));
    }
    if (!value)
      return std::nullopt;
    elements.push_back(*value);
  }
  return elements;
}

} // namespace tenon
