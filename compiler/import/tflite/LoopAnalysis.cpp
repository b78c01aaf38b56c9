// Matches the operators of a loop's subgraphs as the file stores them, before they are imported.
#include "compiler/import/tflite/LoopAnalysis.h"

#include "compiler/import/tflite/ModelImporter.h"

namespace tenon::tflite {
namespace {

using stored::BuiltinOperator;

/// Only of an operator with two inputs.
const stored::Operator *findProducer(const stored::SubGraph &subgraph, int64_t tensor) {
  SmallVector<const stored::Operator *> operators = listOf(subgraph.operators());
  for (const stored::Operator *op : llvm::reverse(operators))
    if (llvm::is_contained(listOf(op->outputs()), tensor))
      return sizeOf(op->inputs()) == 2 && !llvm::is_contained(listOf(op->inputs()), noTensor)
                 ? op
                 : nullptr;
  return nullptr;
}

size_t findArgument(const stored::SubGraph &subgraph, int64_t tensor) {
  SmallVector<int64_t> arguments = listOf(subgraph.inputs());
  return llvm::is_contained(arguments, tensor) ? llvm::find(arguments, tensor) - arguments.begin()
                                               : SIZE_MAX;
}

bool isWideInteger(ElementType type) { return isSigned(type) && getByteSize(type) >= 4; }

} // namespace

LoopAnalysis::LoopAnalysis(Invocation &node, ArrayRef<int64_t> callees)
    : node(node), file(node.getImporter().getFile()), condition(file.getSubgraph(callees[0])),
      body(file.getSubgraph(callees[1])), inputs(listOf(body.inputs())),
      outputs(listOf(body.outputs())) {}

bool LoopAnalysis::isInvariant(size_t index) const {
  return index < std::min(inputs.size(), outputs.size()) && inputs[index] == outputs[index];
}

std::optional<LoopAnalysis::Counter> LoopAnalysis::findCounter(size_t index) {
  const stored::Operator *add = index < std::min(inputs.size(), outputs.size())
                                    ? findProducer(body, outputs[index])
                                    : nullptr;
  if (!add || file.getCode(*add) != BuiltinOperator::ADD || add->inputs()->Get(0) != inputs[index])
    return std::nullopt;
  if (const auto *options = add->builtin_options_as_AddOptions();
      options && options->fused_activation_function() != stored::ActivationFunctionType::NONE)
    return std::nullopt;
  std::optional<Expr> start = findInitial(index), step = findFixed(body, add->inputs()->Get(1));
  if (!start || !step || !(step->getConstant() > 0))
    return std::nullopt;
  return Counter{*start, step->getConstantTerm()};
}

std::optional<Expr> LoopAnalysis::countTrips() {
  return sizeOf(condition.outputs()) == 1 ? countWhileTrue(condition.outputs()->Get(0), 0)
                                          : std::nullopt;
}

std::optional<Expr> LoopAnalysis::findInitial(size_t index) {
  Value value = node.getItem(index).tensor;
  if (!value || !isWideInteger(elementTypeOf(value)) || typeOf(value).getElementCount() != 1)
    return std::nullopt;
  std::optional<Shape> exprs = node.findExprs(value);
  return exprs ? std::optional(exprs->front()) : std::nullopt;
}

std::optional<Expr> LoopAnalysis::findFixed(const stored::SubGraph &subgraph, int64_t index) {
  if (size_t argument = findArgument(subgraph, index); argument != SIZE_MAX)
    return isInvariant(argument) ? findInitial(argument) : std::nullopt;
  const stored::Tensor &tensor = *subgraph.tensors()->Get(index);
  auto format = llvm::expectedToOptional(readFormat(file, tensor));
  if (!format || !isWideInteger(format->type) || !isConstant(file, tensor))
    return std::nullopt;
  auto contents = llvm::expectedToOptional(readConstant(file, tensor, format->type));
  if (!contents || contents->getElementCount() != 1)
    return std::nullopt;
  return contents->getInteger(0);
}

std::optional<Expr> LoopAnalysis::countWhileTrue(int64_t tensor, int depth) {
  constexpr int maxDepth = 4;
  const stored::Operator *op = findProducer(condition, tensor);
  if (!op || depth > maxDepth)
    return std::nullopt;
  int64_t left = op->inputs()->Get(0), right = op->inputs()->Get(1);
  if (file.getCode(*op) == BuiltinOperator::LOGICAL_AND) {
    std::optional<Expr> first = countWhileTrue(left, depth + 1),
                        second = countWhileTrue(right, depth + 1);
    return first && second ? std::optional(min(*first, *second)) : std::nullopt;
  }
  std::optional<Counter> counter = findCounter(findArgument(condition, left));
  std::optional<Expr> limit = findFixed(condition, right);
  if (file.getCode(*op) != BuiltinOperator::LESS || !counter || !limit)
    return std::nullopt;
  return max(ceilDiv(*limit - counter->start, counter->step), 0);
}

} // namespace tenon::tflite
